"""What `wattkeep run` costs: `python -m benchmarks.one_process.latency`, `.snmp` and `.week`."""
