"""The gateway: it turns collectors' samples into frames on the bus."""
