"""A fabric's cables, from the tools and tables that list them."""
