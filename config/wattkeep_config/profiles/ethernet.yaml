# Ethernet ports, from ethtool, sysfs, IF-MIB and switches' own telemetry.
rules:
  - reads: port_state
    fields: [line_state, link_state, oper_state, oper_status, operstate, port_state]
  - {reads: port_state, fields: [ifoperstatus], up: [1]}
  - reads: port_state
    fields: [admin_state, admin_status, ifadminstatus, interface_up]
    up: [1]
    administrative: true
  - {reads: port_downs, fields: [link_down_events_phy, carrier_down_changes, carrier_down_count]}
  - {reads: port_transitions, fields: [carrier_transitions, carrier_changes]}
  - reads: port_errors
    fields:
      [rx_crc_errors, rx_crc_errors_phy, rx_crc_errors_nic, rx_symbol_err_phy, rx_errors, crc_errors,
       input_errors, in_errors, in_fcs_errors, ifinerrors, err_in, receive_errs]
  - {reads: nothing, fields: [rx_corrected_bits_phy], shows: errors that were corrected}
  - {reads: port_state, fields: [up, link, state, status], only_of_ports: true}
  - {reads: port_downs, fields: [downs], only_of_ports: true}
  - {reads: port_transitions, fields: [transitions], only_of_ports: true}
  - {reads: port_errors, fields: [errors], only_of_ports: true}
