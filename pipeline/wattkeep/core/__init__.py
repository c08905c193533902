"""The processors. Nothing here reads a clock or does I/O: same input, same decisions."""
