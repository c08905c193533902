"""How many more racks a running site has power for, and where."""
