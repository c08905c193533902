"""Heat, efficiency, and caps for racks that run too hot."""
