"""Curtailments from a utility, by OpenADR 2.0b."""
