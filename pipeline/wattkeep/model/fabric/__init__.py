"""A site's networks: their links and paths, and which cables may be switched off."""
