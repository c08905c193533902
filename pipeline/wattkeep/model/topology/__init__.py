"""What a site is made of: its power tree, sensors, cooling, networks and hardware."""
