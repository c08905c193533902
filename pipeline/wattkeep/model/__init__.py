"""Sites, messages and units, which every other part shares. There is no I/O here."""
