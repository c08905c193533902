"""The services that act through schedulers: the job agent, and the extender for Kubernetes."""
