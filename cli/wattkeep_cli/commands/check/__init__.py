"""`wattkeep check`."""
