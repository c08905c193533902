"""The two hosts of the core: embedded, and the Faust worker."""
