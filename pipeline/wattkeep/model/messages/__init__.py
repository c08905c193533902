"""What the parts send each other: frames, commands, reports and results."""
