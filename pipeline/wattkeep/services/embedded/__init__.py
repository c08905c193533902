"""The core in one process with no servers, and the sources that feed it."""
