"""Brings what an earlier release stored up to the present version of its format."""
