"""The programs around the core: embedded run, worker, gateway, recorder and control."""
