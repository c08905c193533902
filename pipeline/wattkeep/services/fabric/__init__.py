"""What acts on a fabric's reroute commands."""
