# Vertiv's Geist PDUs with three phases and no neutral (VERTIV-V5-MIB). Their phases lie between
# two lines, so the currents of the lines are in a table of their own.
watts_between_lines: true
readings:
  - {reads: power, oid: "1.3.6.1.4.1.21239.5.2.3.2.1.12.{line}"}
  - {reads: current, oid: "1.3.6.1.4.1.21239.5.2.3.4.1.4.{line}", scale: 0.01}
  - {reads: current, oid: "1.3.6.1.4.1.21239.5.2.3.3.1.4.{branch}", scale: 0.01}
  - {reads: voltage, oid: "1.3.6.1.4.1.21239.5.2.3.2.1.4.1", scale: 0.1}
