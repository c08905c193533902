"""Logs of node faults: InfiniteHBD's JSON events, or a table of node, start and end."""
