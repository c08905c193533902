"""How late meters and limits are. Each path has its own lag, and none reports it."""
