"""`wattkeep control`."""
