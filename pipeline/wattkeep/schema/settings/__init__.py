"""Every setting of the processors, with its default. `docs/reference/settings.md` lists them."""

from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from wattkeep.model.errors import InputError
from wattkeep.model.validation import Schema
from wattkeep.schema.documents import Document, describe_error
from wattkeep.schema.settings.cooling import CoolingSettings
from wattkeep.schema.settings.fabric import FabricSettings
from wattkeep.schema.settings.grid import GridSettings, OscillationSettings, SmootherSettings
from wattkeep.schema.settings.jobs import JobSettings
from wattkeep.schema.settings.power import (
    CalibrationSettings,
    DimmerSettings,
    LeaseSettings,
    SensorSettings,
)
from wattkeep.schema.settings.results import AlertSettings, ResultSettings
from wattkeep.schema.settings.scheduling import SchedulingSettings


class Settings(Schema):
    sensors: SensorSettings = SensorSettings()
    calibration: CalibrationSettings = CalibrationSettings()
    dimmer: DimmerSettings = DimmerSettings()
    lease: LeaseSettings = LeaseSettings()
    oscillation: OscillationSettings = OscillationSettings()
    grid: GridSettings = GridSettings()
    smoother: SmootherSettings = SmootherSettings()
    fabric: FabricSettings = FabricSettings()
    jobs: JobSettings = JobSettings()
    scheduling: SchedulingSettings = SchedulingSettings()
    cooling: CoolingSettings = CoolingSettings()
    alerts: AlertSettings = AlertSettings()
    results: ResultSettings = ResultSettings()

    def with_document(self, document: Document) -> "Settings":
        """These settings, overlaid with a file's `settings` section."""
        data = self.model_dump(exclude_unset=True)
        for section, values in document.data.items() if isinstance(document.data, dict) else ():
            data[section] = data.get(section, {}) | values if isinstance(values, dict) else values
        merged = data if isinstance(document.data, dict) else document.data
        return Document(document.source, merged, document.lines, document.folder).validate(Settings)

    def with_overrides(self, overrides: Iterable[str]) -> "Settings":
        """These settings, overlaid with assignments like `dimmer.trigger=0.95`."""
        data: dict[str, Any] = self.model_dump(exclude_unset=True)
        for override in overrides:
            key, equals, value = override.partition("=")
            section, dot, name = key.strip().partition(".")
            if not (equals and dot):
                raise InputError(f"--set {override}: write it like dimmer.trigger=0.95")
            data.setdefault(section, {})[name] = None if value == "null" else value.strip()
        try:
            return Settings.model_validate(data)
        except ValidationError as error:
            causes = (f"--set: {describe_error(Settings, each)}" for each in error.errors())
            raise InputError("\n".join(causes)) from None
