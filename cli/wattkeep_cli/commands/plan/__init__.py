"""`wattkeep plan`."""
