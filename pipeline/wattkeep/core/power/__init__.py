"""Power readings, windows, budgets and Dimmer."""
