"""Readers for recorded telemetry, and the assembler that seals readings into frames."""
