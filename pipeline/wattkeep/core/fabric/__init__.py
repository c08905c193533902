"""Link health and rerouting."""
