# APC's rack PDUs of the second generation, such as the AP8000 series (PowerNet-MIB, rPDU2).
readings:
  - {reads: power, oid: "1.3.6.1.4.1.318.1.1.26.4.3.1.5.1", scale: 10}
  - {reads: current, oid: "1.3.6.1.4.1.318.1.1.26.6.3.1.5.{line}", scale: 0.1}
  - {reads: current, oid: "1.3.6.1.4.1.318.1.1.26.8.3.1.5.{branch}", scale: 0.1}
  - {reads: voltage, oid: "1.3.6.1.4.1.318.1.1.26.6.3.1.6.1"}
