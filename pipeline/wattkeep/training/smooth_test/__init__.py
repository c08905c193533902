"""`wattkeep smooth-test`: trains a transformer with and without filling, under nvidia-smi's eye."""
