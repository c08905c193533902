"""Placing tasks that share GPUs: a cluster, policies, a simulation, and the search for weights."""
