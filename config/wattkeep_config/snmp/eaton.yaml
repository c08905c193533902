# Eaton's ePDU G3 (EATON-EPDU-MIB). Its branches are called groups.
from_zero: [unit]
readings:
  - {reads: power, oid: "1.3.6.1.4.1.534.6.6.7.3.5.1.4.{unit}.{inlet}"}
  - {reads: current, oid: "1.3.6.1.4.1.534.6.6.7.3.3.1.4.{unit}.{inlet}.{line}", scale: 0.001}
  - {reads: current, oid: "1.3.6.1.4.1.534.6.6.7.5.4.1.3.{unit}.{branch}", scale: 0.001}
