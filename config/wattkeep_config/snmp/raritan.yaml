# Raritan's PX2, PX3 and PX4, and others with its firmware (PDU2-MIB). An OID ends in the kind of
# sensor: 1 is current, and 5 active power. Each sensor states its own decimal places.
readings:
  - reads: power
    oid: "1.3.6.1.4.1.13742.6.5.2.3.1.4.{unit}.{inlet}.5"
    decimals_oid: "1.3.6.1.4.1.13742.6.3.3.4.1.7.{unit}.{inlet}.5"
  - reads: current
    oid: "1.3.6.1.4.1.13742.6.5.2.4.1.4.{unit}.{inlet}.{line}.1"
    decimals_oid: "1.3.6.1.4.1.13742.6.3.3.6.1.7.{unit}.{inlet}.{line}.1"
  # An inlet with one phase has no sensors on its poles.
  - reads: current
    oid: "1.3.6.1.4.1.13742.6.5.2.3.1.4.{unit}.{inlet}.1"
    decimals_oid: "1.3.6.1.4.1.13742.6.3.3.4.1.7.{unit}.{inlet}.1"
  - reads: current
    oid: "1.3.6.1.4.1.13742.6.5.3.3.1.4.{unit}.{branch}.1"
    decimals_oid: "1.3.6.1.4.1.13742.6.3.4.4.1.7.{unit}.{branch}.1"
