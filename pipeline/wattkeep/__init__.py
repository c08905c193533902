"""Keeps an AI cluster inside its power limits and its network healthy.

What this module exports is the public API, which `docs/python.md` describes. The rest is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wattkeep.core.pipeline import Pipeline
    from wattkeep.ingest.batch import ReadOptions
    from wattkeep.ingest.trace import read_trace
    from wattkeep.model.commands import CapCommand, RerouteCommand
    from wattkeep.model.errors import InputError
    from wattkeep.model.frames import NicFrame, Origin, PowerFrame, Readings
    from wattkeep.model.results import Alert, CapChange
    from wattkeep.model.settings import Settings
    from wattkeep.model.site_file import load_site
    from wattkeep.planning.gradients.codec import Compression, ErrorFeedback, decode_gradient
    from wattkeep.planning.gradients.senders import bandwidth_shares, sender_weights
    from wattkeep.store.reading import open_run

__all__ = [
    "Alert",
    "CapChange",
    "CapCommand",
    "Compression",
    "ErrorFeedback",
    "InputError",
    "NicFrame",
    "Origin",
    "Pipeline",
    "PowerFrame",
    "ReadOptions",
    "Readings",
    "RerouteCommand",
    "Settings",
    "bandwidth_shares",
    "decode_gradient",
    "load_site",
    "open_run",
    "read_trace",
    "sender_weights",
]

# Loaded on first use, so that `wattkeep --help` does not wait for numpy and pandas.
_MODULES = {
    "core.pipeline": ["Pipeline"],
    "ingest.batch": ["ReadOptions"],
    "ingest.trace": ["read_trace"],
    "model.commands": ["CapCommand", "RerouteCommand"],
    "model.errors": ["InputError"],
    "model.frames": ["NicFrame", "Origin", "PowerFrame", "Readings"],
    "model.results": ["Alert", "CapChange"],
    "model.settings": ["Settings"],
    "model.site_file": ["load_site"],
    "planning.gradients.codec": ["Compression", "ErrorFeedback", "decode_gradient"],
    "planning.gradients.senders": ["bandwidth_shares", "sender_weights"],
    "store.reading": ["open_run"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"wattkeep.{module}"), name)
    raise AttributeError(f"module 'wattkeep' has no attribute {name!r}")
