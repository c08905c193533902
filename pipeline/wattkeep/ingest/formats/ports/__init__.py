"""Port states and counters: what their names mean, and files of them as NIC frames."""
