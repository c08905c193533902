"""A finished run, judged against a grid operator's ramp and swing limits."""
