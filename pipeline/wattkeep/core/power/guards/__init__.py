"""What keeps breakers safe where the control law alone would not."""
