"""Cheaper gradient traffic: a codec, the choice of senders, and what a round then costs."""
