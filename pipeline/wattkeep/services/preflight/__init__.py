"""What `check` says of a running deployment. Nothing here writes to it."""
