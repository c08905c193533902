"""A live site in one process: the services of a deployment, on the bus in memory."""
