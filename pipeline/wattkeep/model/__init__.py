"""What the parts say to each other: the site, frames, commands, results and settings."""
