"""The run folder: writing it, and opening it as DataFrames."""
