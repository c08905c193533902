"""Where jobs may start, and which are stopped when caps are not enough."""
