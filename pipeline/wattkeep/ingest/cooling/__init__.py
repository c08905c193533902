"""Recorded cooling readings, from files to the cooling part of frames."""
