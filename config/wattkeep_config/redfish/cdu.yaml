# The racks' side of a coolant distribution unit, as DMTF's CoolingUnit schema has it.
readings:
  - reads: coolant_flow
    resource: &loop "ThermalEquipment/CDUs/{unit}/SecondaryCoolantConnectors/{inlet}"
    property: FlowLitersPerMinute/Reading
  - {reads: coolant_supply, resource: *loop, property: SupplyTemperatureCelsius/Reading}
  - {reads: coolant_return, resource: *loop, property: ReturnTemperatureCelsius/Reading}
