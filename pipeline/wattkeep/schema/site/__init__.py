"""The site file, from its YAML to a `Site`."""
