"""Ways to switch a switch's port off and on."""
