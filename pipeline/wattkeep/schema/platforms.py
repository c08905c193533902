"""Hardware files: the built-in platforms, and a user's own."""

from pathlib import Path

from wattkeep.model.topology.hardware import Platform
from wattkeep.schema.documents import find_document


def load_platform(name_or_path: str | Path, folder: Path | None = None) -> Platform:
    """Load a built-in platform by name, or a YAML file. Raises InputError."""
    return find_document("hardware", name_or_path, folder).validate(Platform)
