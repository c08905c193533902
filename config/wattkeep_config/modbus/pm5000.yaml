# Schneider Electric's PowerLogic PM5000 family. Addresses are those on the wire, which are one below
# the manual's numbers.
readings:
  - {reads: current, line: 1, address: 2999}
  - {reads: current, line: 2, address: 3001}
  - {reads: current, line: 3, address: 3003}
  # From L1 to the neutral, and to L2. A meter has the first unless it is wired in delta.
  - {reads: voltage, address: 3027}
  - {reads: voltage, address: 3019}
  - {reads: power, address: 3059, scale: 1000}
