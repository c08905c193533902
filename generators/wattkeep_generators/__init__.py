"""A simulated site that produces telemetry and obeys commands."""
