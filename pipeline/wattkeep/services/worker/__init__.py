"""A worker: it runs stages from the bus, and feeds their results to sinks."""
