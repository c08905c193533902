# APC's Easy Rack PDUs (PowerNet-MIB, ePDU).
readings:
  - {reads: power, oid: "1.3.6.1.4.1.318.1.1.30.2.1.1.7.1"}
  - {reads: current, oid: "1.3.6.1.4.1.318.1.1.30.4.2.1.5.{line}", scale: 0.01}
