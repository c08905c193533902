"""Conditions of sensors that are missing, frozen or contradicted."""

from collections.abc import Callable, Iterator

import numpy as np

from wattkeep.core.power.dimmer_reporter import name_some
from wattkeep.core.power.sensing.metering import Measured, Metering
from wattkeep.core.power.sensing.trust import SensorKind, Trust
from wattkeep.model.arrays import I32, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.state import Processor, stored
from wattkeep.schema.settings.power import SensorSettings

# Beyond this many devices of one domain, the cause is shared, and they make one alert.
_MOST_APART = 5
_CAUSES = {
    "sensor-missing": "No fresh reading comes from {}. Check the collector and the site file.",
    "sensor-frozen": "The reading of {} stands still while the load moves. Restart its collector.",
    "sensor-contradicted": "The reading of {} is far under what it carries. Check its wiring.",
}
_LABELS = {
    SensorKind.METER: "the meter of {}",
    SensorKind.PSUS: "the PSUs of {}",
    SensorKind.HOSTS: "the hosts of {}",
}


class SensorFaults(Processor, tag="sensor_faults"):
    _absent_s: I32 = stored("absent_s")
    _any_absent: bool = stored("any_absent")

    def __init__(self, metering: Metering, trust: Trust, settings: SensorSettings) -> None:
        self._metering = metering
        self._trust = trust
        self._tree = metering.layout.tree
        self._missing_after_s = settings.missing_s
        self._absent_s = np.zeros((len(SensorKind), len(self._tree)), np.int32)
        self._any_absent = False

    @property
    def is_settled(self) -> bool:
        """No sensor is on its way to being reported missing."""
        return not ((self._absent_s > 0) & (self._absent_s <= self._missing_after_s)).any()

    def conditions(
        self,
        measured: Measured,
        quiet_hosts: Bools | None,
        excused: Bools | None = None,
        dark: Bools | None = None,
    ) -> Iterator[tuple[int, Condition]]:
        """The meters of `excused` devices are not missed, and no sensor of a `dark` one is."""
        tree, trust = self._tree, self._trust
        lit = np.True_ if dark is None else ~dark
        if self._any_absent or not measured.all_fresh or quiet_hosts is not None:
            absent = np.zeros(self._absent_s.shape, np.bool_)
            absent[SensorKind.METER] = tree.metered & np.isnan(measured.meter_w)
            absent[SensorKind.METER] &= True if excused is None else ~excused
            absent[SensorKind.PSUS] = (tree.psus > 0) & np.isnan(measured.psus_w)
            absent[SensorKind.HOSTS] = False if quiet_hosts is None else quiet_hosts
            self._any_absent = bool(absent.any())
            self._absent_s = (self._absent_s + 1) * absent
            missing = self._absent_s > self._missing_after_s
            if missing.any():
                # A wholly silent domain has an alert of its own.
                heard = (measured.coverage[tree.heads] > 0)[tree.domain]
                yield from self._gather(
                    "sensor-missing", missing & heard & lit, self._missing_names
                )
        if trust.disbelieved.any():
            yield from self._gather("sensor-frozen", trust.frozen & lit, self._label)
            yield from self._gather("sensor-contradicted", trust.contradicted & lit, self._label)

    def _gather(
        self, rule: str, faulty: Bools, describe: Callable[[SensorKind, int], str]
    ) -> Iterator[tuple[int, Condition]]:
        tree, devices = self._tree, np.flatnonzero(faulty.any(axis=0))
        for rows in tree.by_domain(devices, np.ones(len(devices), np.bool_)):
            if len(rows) > _MOST_APART:
                msb = int(tree.heads[tree.domain[devices[rows[0]]]])
                subjects = {msb: f"sensors of {name_some([tree.names[d] for d in devices[rows]])}"}
            else:
                subjects = {
                    device: " or ".join(
                        describe(s, device) for s in SensorKind if faulty[s, device]
                    )
                    for device in devices[rows].tolist()
                }
            for device, sensors in subjects.items():
                summary = f"{_CAUSES[rule].format(sensors)} Until then it counts at its worst case."
                yield device, Condition(rule, tree.names[device], Severity.WARNING, summary)

    def _label(self, source: SensorKind, device: int) -> str:
        return _LABELS[source].format(self._tree.names[device])

    def _missing_names(self, source: SensorKind, device: int) -> str:
        if source is not SensorKind.PSUS:
            return self._label(source, device)
        layout = self._metering.layout
        first, last = np.searchsorted(layout.psu_rack, [device, device + 1])
        psus = first + np.flatnonzero(self._metering.psu_absent[first:last])
        return name_some([layout.psu_name(psu) for psu in psus])
