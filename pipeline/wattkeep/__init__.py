"""Keeps an AI cluster inside its power limits and its network healthy.

What this module exports is the public API, which `docs/reference/python.md` describes. The rest is
private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wattkeep.agent.leases import Leases
    from wattkeep.core.pipeline import Pipeline
    from wattkeep.ingest.formats.batch import ReadOptions
    from wattkeep.ingest.framing.builder import FrameBuilder, GpuLoad
    from wattkeep.ingest.sources.files.trace import read_trace
    from wattkeep.model.errors import InputError
    from wattkeep.model.fabric.live_paths import LivePath, live_paths
    from wattkeep.model.jobs import Job, Sharing
    from wattkeep.model.messages.commands import CapCommand, JobCommand, RerouteCommand
    from wattkeep.model.messages.frames import NicFrame, Origin, PowerFrame, Readings
    from wattkeep.model.messages.results import Alert, CapChange
    from wattkeep.model.tasks import Node, Task
    from wattkeep.planning.gradients.codec import Compression, ErrorFeedback, decode_gradient
    from wattkeep.planning.gradients.senders import bandwidth_shares, sender_weights
    from wattkeep.planning.placement.cluster import Choice, Cluster
    from wattkeep.planning.placement.policies import placement_policy
    from wattkeep.schema.settings import Settings
    from wattkeep.schema.site.loading import load_site
    from wattkeep.store.reading import open_run

__all__ = [
    "Alert",
    "CapChange",
    "CapCommand",
    "Choice",
    "Cluster",
    "Compression",
    "ErrorFeedback",
    "FrameBuilder",
    "GpuLoad",
    "InputError",
    "Job",
    "JobCommand",
    "Leases",
    "LivePath",
    "NicFrame",
    "Node",
    "Origin",
    "Pipeline",
    "PowerFrame",
    "ReadOptions",
    "Readings",
    "RerouteCommand",
    "Settings",
    "Sharing",
    "Task",
    "bandwidth_shares",
    "decode_gradient",
    "live_paths",
    "load_site",
    "open_run",
    "placement_policy",
    "read_trace",
    "sender_weights",
]

# Loaded on first use, so that `wattkeep --help` does not wait for numpy and pandas.
_MODULES = {
    "agent.leases": ["Leases"],
    "ingest.framing.builder": ["FrameBuilder", "GpuLoad"],
    "model.jobs": ["Job", "Sharing"],
    "core.pipeline": ["Pipeline"],
    "ingest.formats.batch": ["ReadOptions"],
    "ingest.sources.files.trace": ["read_trace"],
    "model.messages.commands": ["CapCommand", "JobCommand", "RerouteCommand"],
    "model.errors": ["InputError"],
    "model.messages.frames": ["NicFrame", "Origin", "PowerFrame", "Readings"],
    "model.messages.results": ["Alert", "CapChange"],
    "schema.settings": ["Settings"],
    "schema.site.loading": ["load_site"],
    "planning.gradients.codec": ["Compression", "ErrorFeedback", "decode_gradient"],
    "planning.gradients.senders": ["bandwidth_shares", "sender_weights"],
    "model.tasks": ["Node", "Task"],
    "model.fabric.live_paths": ["LivePath", "live_paths"],
    "planning.placement.cluster": ["Choice", "Cluster"],
    "planning.placement.policies": ["placement_policy"],
    "store.reading": ["open_run"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"wattkeep.{module}"), name)
    raise AttributeError(f"module 'wattkeep' has no attribute {name!r}")
