"""The deployment file, with a module for each large section."""
