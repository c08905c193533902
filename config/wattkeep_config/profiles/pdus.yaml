# PDUs and UPSs, under the names that their MIBs give and snmp_exporter keeps.
rules:
  # APC
  - {reads: power, fields: [rPDU2DeviceStatusPower], level: total, unit: kW, scale: 0.01}
  - {reads: power, fields: [rPDU2PhaseStatusPower], level: line, unit: kW, scale: 0.01}
  - {reads: power, fields: [rPDU2OutletMeteredStatusPower], level: outlet}
  - {reads: power, fields: [rPDUIdentDevicePowerWatts], level: total}
  # Server Technology
  - {reads: power, fields: [st4InputCordActivePower], level: total}
  - {reads: power, fields: [st4PhaseActivePower], level: line}
  - {reads: power, fields: [st4OutletActivePower], level: outlet}
  # Geist
  - {reads: power, fields: [pduTotalRealPower], level: total}
  - {reads: power, fields: [pduPhaseRealPower], level: line}
  # Eaton
  - {reads: power, fields: [inputTotalWatts], level: total}
  # UPS-MIB
  - {reads: power, fields: [upsOutputPower], level: line}
