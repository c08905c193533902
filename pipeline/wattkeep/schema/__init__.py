"""The files that users write, each checked with its line numbers."""
