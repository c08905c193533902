# Server Technology's PRO2 and PRO1 (Sentry4-MIB). Its table of phases is not that of the lines: on
# a delta cord, the phases carry less.
readings:
  - {reads: power, oid: "1.3.6.1.4.1.1718.4.1.3.3.1.3.{unit}.{inlet}"}
  - {reads: current, oid: "1.3.6.1.4.1.1718.4.1.4.3.1.3.{unit}.{inlet}.{line}", scale: 0.01}
  - {reads: current, oid: "1.3.6.1.4.1.1718.4.1.7.3.1.3.{unit}.{inlet}.{branch}", scale: 0.01}
  - {reads: voltage, oid: "1.3.6.1.4.1.1718.4.1.5.3.1.3.{unit}.{inlet}.1", scale: 0.1}
