"""Sources that are asked: PDUs, meters, cooling units, exporters and Prometheus."""
