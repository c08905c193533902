"""Views of a run, and the offline page that shows them."""
