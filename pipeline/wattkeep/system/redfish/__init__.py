"""A Redfish client, for the agent and the pollers alike."""
