"""What is kept of power for the results. Nothing here decides a cap."""
