# InfiniBand and RoCE counters, from sysfs, node_exporter and Telegraf, and under the names
# of the specification, which perfquery and ibqueryerrors print.
rules:
  # 4 is active, and 5 active-defer.
  - {reads: port_state, fields: [state_id], up: [4, 5], only_of_ports: true}
  - {reads: port_downs, fields: [link_downed, link_downed_counter, linkdownedcounter], bits: 8}
  - reads: port_errors
    fields:
      [symbol_error, symbol_error_counter, symbolerrorcounter, port_rcv_errors, portrcverrors,
       port_errors_received]
    bits: 16
  - reads: port_errors
    fields: [link_error_recovery, link_error_recovery_counter, linkerrorrecoverycounter]
    bits: 8
  - reads: nothing
    fields: [local_ack_timeout_err, local_ack_timeout_errors, packet_seq_err, packet_sequence_errors]
    shows: loss somewhere on a path
  - {reads: nothing, fields: [np_ecn_marked_roce_packets], shows: congestion}
