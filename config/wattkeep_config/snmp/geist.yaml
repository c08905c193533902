# Vertiv's Geist PDUs with one phase, or three and a neutral (VERTIV-V5-MIB).
readings:
  - {reads: power, oid: "1.3.6.1.4.1.21239.5.2.3.2.1.12.{line}"}
  - {reads: current, oid: "1.3.6.1.4.1.21239.5.2.3.2.1.8.{line}", scale: 0.01}
  - {reads: current, oid: "1.3.6.1.4.1.21239.5.2.3.3.1.4.{branch}", scale: 0.01}
  - {reads: voltage, oid: "1.3.6.1.4.1.21239.5.2.3.2.1.4.1", scale: 0.1}
