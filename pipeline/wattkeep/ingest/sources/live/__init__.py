"""Live metrics as a source of frames. It has no clock and no I/O: its caller gives the time."""
