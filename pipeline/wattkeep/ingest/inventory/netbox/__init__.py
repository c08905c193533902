"""Makes a site of what NetBox knows, with an overlay for what it does not."""
