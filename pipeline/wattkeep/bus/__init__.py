"""The log between the services: its topics, and how they are read and written."""
