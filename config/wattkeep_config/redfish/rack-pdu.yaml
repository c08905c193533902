# A rack PDU, as DMTF's PowerDistribution schema has it.
readings:
  - {reads: power, resource: "PowerEquipment/RackPDUs/{unit}/Metrics", property: PowerWatts/Reading}
  - reads: current
    resource: &mains "PowerEquipment/RackPDUs/{unit}/Mains/1"
    property: "PolyPhaseCurrentAmps/Line{line}/Reading"
  - {reads: current, resource: *mains, property: CurrentAmps/Reading}
  - {reads: voltage, resource: *mains, property: PolyPhaseVoltage/Line1ToNeutral/Reading}
  - {reads: voltage, resource: *mains, property: Voltage/Reading}
  - reads: current
    resource: "PowerEquipment/RackPDUs/{unit}/Branches/{branch}"
    property: CurrentAmps/Reading
