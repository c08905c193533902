"""`wattkeep replay`."""
