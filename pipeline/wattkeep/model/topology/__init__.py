"""What a site is made of: its supply graph, sensors, cooling and hardware."""
