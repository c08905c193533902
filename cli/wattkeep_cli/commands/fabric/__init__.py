"""`wattkeep fabric`."""
