"""From alerts to people: incidents, routes, and one module for each type of receiver."""
