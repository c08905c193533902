"""What is read from a Kubernetes API server."""
