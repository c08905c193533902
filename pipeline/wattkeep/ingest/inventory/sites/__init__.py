"""Spreadsheets that people keep by hand, and the sites that they describe."""
