"""Rewrites a snapshot of version 1 in the form of version 2.

Version 1 stored Python's own names: a class by its module, a field by its attribute, and a
processor as a bare dict. These tables are the only place that still knows them. They describe
the first release, so they never follow a change in the code.
"""

from typing import Any

_TAG_OF_CLASS = {
    "wattkeep.core.cooling.thermostat:Hold": "thermal_hold",
    "wattkeep.core.fabric.incidents:Incident": "link_incident",
    "wattkeep.core.fabric.link_health:Fault": "link_fault_kind",
    "wattkeep.core.fabric.link_health:_Record": "link_record",
    "wattkeep.core.grid.analyser:Analyser": "spectrum_analyser",
    "wattkeep.core.grid.analyser:_LowestInWindow": "lowest_in_window",
    "wattkeep.core.grid.blame:Blame": "swing_blame",
    "wattkeep.core.grid.episode:Episode": "swing_episode",
    "wattkeep.core.grid.episode:_Reading": "swing_reading",
    "wattkeep.core.grid.harmonics:Tone": "tone",
    "wattkeep.core.grid.history:Octave": "octave",
    "wattkeep.core.grid.job_traces:Seating": "job_index",
    "wattkeep.core.grid.job_traces:_Trace": "job_trace",
    "wattkeep.core.grid.limits:SwingReading": "site_swing",
    "wattkeep.core.grid.periodogram:Periodogram": "periodogram",
    "wattkeep.core.grid.periodogram:Window": "spectrum_window",
    "wattkeep.core.grid.spectrum:SiteSpectrum": "site_spectrum",
    "wattkeep.core.grid.spectrum:_Layout": "spectrum_layout",
    "wattkeep.core.grid.splice:Splicer": "splicer",
    "wattkeep.core.grid.splice:View": "splice_view",
    "wattkeep.core.grid.splice:_Domain": "splice_domain",
    "wattkeep.core.grid.suspects:_Answer": "suspect",
    "wattkeep.core.grid.tracker:_Waiting": "swing_candidate",
    "wattkeep.core.jobs.account:Account": "job_account",
    "wattkeep.core.power.roster:Claims": "claims",
    "wattkeep.core.power.roster:Slots": "slots",
    "wattkeep.model.commands:Curtail": "message/curtail",
    "wattkeep.model.commands:EndCurtail": "message/end_curtail",
    "wattkeep.model.commands:Freeze": "message/freeze",
    "wattkeep.model.commands:Resume": "message/resume",
    "wattkeep.model.conditions:Condition": "condition",
    "wattkeep.model.conditions:Severity": "severity",
    "wattkeep.model.frames:CoolingReadings": "cooling_readings",
    "wattkeep.model.frames:GpuReadings": "gpu_readings",
    "wattkeep.model.frames:LinkCounts": "link_counts",
    "wattkeep.model.frames:LinkStates": "link_states",
    "wattkeep.model.frames:NicFrame": "message/nic_frame",
    "wattkeep.model.frames:Origin": "origin",
    "wattkeep.model.frames:PathCounts": "path_counts",
    "wattkeep.model.frames:PowerFrame": "message/power_frame",
    "wattkeep.model.frames:Readings": "readings",
    "wattkeep.model.jobs:Job": "job",
    "wattkeep.model.jobs:Placement": "placement",
    "wattkeep.model.network:Box": "network_box",
    "wattkeep.model.network:BoxKind": "network_box_kind",
    "wattkeep.model.reports:Cause": "cause",
    "wattkeep.model.reports:CoolingTotals": "cooling_totals",
    "wattkeep.model.reports:Demand": "demand",
    "wattkeep.model.reports:DomainReport": "message/domain_report",
    "wattkeep.model.reports:JobLoads": "job_loads",
    "wattkeep.model.results:Alert": "message/alert",
    "wattkeep.model.results:DimmerEpisode": "message/dimmer",
    "wattkeep.model.results:LinkFault": "message/link_fault",
    "wattkeep.model.results:Oscillation": "message/oscillation",
    "wattkeep.model.training_time:Ledger": "ledger",
}
_CHILD_TAGS = {
    "domain_cooling": {
        "_boundary": "facility_boundary",
        "history": "loop_history",
        "protection": "thermal_protection",
    },
    "domain_stage": {
        "_gate": "tick_gate",
        "_metering": "metering",
        "_trust": "sensor_trust",
        "_sensor_faults": "sensor_faults",
        "_window": "power_window",
        "_history": "power_history",
        "_racks": "racks",
        "_laggards": "unresponsive_gpus",
        "_dimmer": "dimmer",
        "_findings": "dimmer_reporter",
        "_thresholds": "thresholds",
        "_cooling": "domain_cooling",
    },
    "fabric_stage": {
        "_health": "link_health",
        "_incidents": "link_incidents",
        "_maintenance": "maintenance_windows",
        "_repairs": "repair_list",
        "_capacity": "fabric_capacity",
        "_thresholds": "thresholds",
    },
    "swing_attribution": {"_traces": "job_traces"},
    "grid_control": {"_ramps": "ramps", "_smoother": "smoother"},
    "oscillation_watch": {
        "_suspects": "swing_suspects",
        "_trackers": "swing_tracker",
        "_attribution": "swing_attribution",
    },
    "calibration": {"_psus": "minute_samples"},
    "dimmer": {"_power": "power_window", "_levels": "level_window"},
    "power_history": {"_raw": "minute_samples"},
    "metering": {"calibration": "calibration"},
    "site_limits": {"_dimmer": "dimmer", "_findings": "dimmer_reporter"},
    "site_totals": {"_window": "power_window"},
    "site_stage": {
        "_gate": "tick_gate",
        "_board": "domain_reports",
        "_totals": "site_totals",
        "_orders": "cap_orders",
        "_limits": "site_limits",
        "_arbiter": "arbiter",
        "_jobs": "job_history",
        "_job_accounts": "job_accounts",
        "_oscillations": "oscillation_watch",
        "_grid_limits": "grid_limit_watch",
        "_grid": "grid_control",
        "_alerts": "alert_book",
        "_network_alerts": "alert_book",
        "_silences": "silences",
        "_thresholds": "thresholds",
        "_efficiency": "efficiency_watch",
    },
    "partition_state": {"_doorkeeper": "order_verifier"},
}
"""For each processor, the attributes that held other processors, with their tags."""
_RENAMED = {
    ("domain_reports", "_reseat"): "placement_changed",
    ("domain_stage", "_findings"): "reporter",
    ("domain_stage", "_laggards"): "unresponsive_gpus",
    ("domain_stage", "_told"): "reported_placements",
    ("job_traces", "_seating"): "job_index",
    ("partition_state", "_doorkeeper"): "order_verifier",
    ("partition_state", "life"): "epoch",
    ("site_limits", "_findings"): "reporter",
    ("site_stage", "_board"): "reports",
    ("site_stage", "_jobs"): "job_history",
    ("slots", "place"): "location",
    ("smoother", "_state"): "jobs",
}
"""Every other field keeps its name, without a leading underscore."""


def upgrade_snapshot(form: Any) -> Any:
    """The form of a whole snapshot. Its values keep their order, which shared arrays rely on."""
    old = _items(form)
    fields = {
        "partition": old["partition"],
        "reader": upgrade_state("partition_state", old["seat"]),
        "stage": upgrade_state(f"{old['name']}_stage", old["stage"]),
        "pending_config": _upgrade(old["coming"]),
        "handed_over": old["handed_over"],
    }
    return ["object", "partition_snapshot", fields]


def upgrade_state(tag: str, form: Any) -> Any:
    """The form of a processor with this tag, of a list of them, or of none."""
    if form is None:
        return None
    if form[0] == "list":
        return ["list", *(upgrade_state(tag, each) for each in form[1:])]
    children = _CHILD_TAGS.get(tag, {})
    fields = {
        _name(tag, old): upgrade_state(children[old], value) if old in children else _upgrade(value)
        for old, value in _items(form).items()
    }
    return ["state", tag, fields]


def _upgrade(form: Any) -> Any:
    match form:
        case ["object", path, dict(fields)]:
            tag = _TAG_OF_CLASS[path]
            return ["object", tag, {_name(tag, k): _upgrade(v) for k, v in fields.items()}]
        case ["enum", path, value]:
            return ["enum", _TAG_OF_CLASS[path], value]
        case [kind, *items] if kind != "array":
            return [kind, *map(_upgrade, items)]
    return form


def _name(tag: str, attribute: str) -> str:
    return _RENAMED.get((tag, attribute), attribute.removeprefix("_"))


def _items(form: Any) -> dict[str, Any]:
    return dict(zip(form[1::2], form[2::2], strict=True))
