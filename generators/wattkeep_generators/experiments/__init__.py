"""The simulator in a closed loop with the controller, under several policies."""
