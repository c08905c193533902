# The PSUs of a Lite-On power shelf, which gives them as sensors of its chassis.
from_zero: [psu]
readings:
  - {reads: power, resource: "Chassis/powershelf/Sensors/power_p{psu}_pin", property: Reading}
