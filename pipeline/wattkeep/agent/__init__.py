"""Applies caps on real hosts."""
