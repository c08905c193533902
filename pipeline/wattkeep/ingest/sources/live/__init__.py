"""From live metrics to sealed frames. No clock and no I/O: the runtime tells the time."""
