"""Lists that people and schedulers keep: of a site's devices, its jobs and its faults."""
