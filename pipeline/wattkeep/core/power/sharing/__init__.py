"""Which jobs give up watts, and how many."""
