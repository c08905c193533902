"""Guesses what a saved file's names mean. Live data is never read by a guess alone."""
