"""Saved files and pipes as sources of frames."""
