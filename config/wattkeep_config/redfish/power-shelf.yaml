# The PSUs of a power shelf, as DMTF's PowerSubsystem schema has them.
readings:
  - reads: power
    resource: "Chassis/{unit}/PowerSubsystem/PowerSupplies/{psu}/Metrics"
    property: InputPowerWatts/Reading
