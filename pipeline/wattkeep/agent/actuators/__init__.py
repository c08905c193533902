"""The ways to read and limit a GPU."""
