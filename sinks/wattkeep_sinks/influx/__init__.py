"""Results to InfluxDB."""
