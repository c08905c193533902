"""`wattkeep schedule`."""
