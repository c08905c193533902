"""Where results go: InfluxDB, alert hooks, the summary and the report."""
