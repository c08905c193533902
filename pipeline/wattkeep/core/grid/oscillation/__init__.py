"""Finds sustained power swings, and the jobs that cause them."""
