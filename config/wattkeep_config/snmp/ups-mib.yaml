# The output of any UPS that follows RFC 1628.
readings:
  - {reads: power, oid: "1.3.6.1.2.1.33.1.4.4.1.4.{line}"}
  - {reads: current, oid: "1.3.6.1.2.1.33.1.4.4.1.3.{line}", scale: 0.1}
  - {reads: voltage, oid: "1.3.6.1.2.1.33.1.4.4.1.2.1"}
