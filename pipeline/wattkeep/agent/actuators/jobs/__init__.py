"""What closes nodes and stops jobs, for each scheduler."""
