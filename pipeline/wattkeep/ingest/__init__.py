"""From telemetry to frames: formats, one mapping, one framer, and the sources that use them."""
