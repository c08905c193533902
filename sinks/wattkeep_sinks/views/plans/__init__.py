"""Plans in words, tables and plots."""
