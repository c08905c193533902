"""From readings on numbered channels to frames, for every source alike."""
