"""Keeps an AI cluster inside its power limits and its network healthy."""
