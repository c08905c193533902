"""The live page: views of one second of a run, and the server that gives them out."""
