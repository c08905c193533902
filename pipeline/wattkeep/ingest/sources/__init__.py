"""Where readings come from. Each source has its own clock, and nothing else of its own."""
