"""A Prometheus server as a source: its query API, and the history that it holds."""
