"""What jobs get for their power: energy, interruptions and effective training time."""
