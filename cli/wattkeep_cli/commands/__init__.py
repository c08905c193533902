"""A module or folder for each command. They only parse flags, call and print."""
