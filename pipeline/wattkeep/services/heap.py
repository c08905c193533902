"""Keeps Python's cycle collector, and the system's page faults, off the control path."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# More than the objects of one tick on the largest site, which are then freed before it looks.
_YOUNG_OBJECTS = 50_000
_REUSED_BYTES = 30 << 20


@contextmanager
def settled_heap() -> Iterator[None]:
    """Enter once the site is loaded. Walking a large one takes the collector 0.1 s each time."""
    thresholds = gc.get_threshold()
    if thresholds[0] == _YOUNG_OBJECTS:  # Another service of this process has entered it.
        yield
        return
    # Once glibc has seen a block this large freed, it reuses the memory of smaller ones. Otherwise
    # each fetch and each snapshot would get fresh pages from the system.
    bytes(_REUSED_BYTES)
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
