"""Proof for a utility that a curtailment was held."""
