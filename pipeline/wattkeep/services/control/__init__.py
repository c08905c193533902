"""Operators' orders: sending them, and verifying their signatures."""
