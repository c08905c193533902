"""Picks the reader for a list of jobs by its content."""

import re
from datetime import UTC, tzinfo
from pathlib import Path

from wattkeep.ingest.formats.tables.sheet import read_text
from wattkeep.ingest.inventory.jobs.plain_table import read_plain_table
from wattkeep.ingest.inventory.jobs.record import JobRecord
from wattkeep.ingest.inventory.jobs.slurm_json import read_slurm_json
from wattkeep.ingest.inventory.jobs.slurm_text import find_slurm_table, read_slurm_table


def read_jobs(
    text: str,
    source: str,
    zone: tzinfo = UTC,
    date_order: str | None = None,
    has_gres: bool = False,
) -> list[JobRecord]:
    """Read squeue's or sacct's output, or a plain table. `zone` is for times that name none.

    With `has_gres`, Slurm is known to hand out GPUs, so a job that asks for none has none.
    Raises InputError, with every bad row: half a list would strip the other jobs' priorities.
    """
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    if text.lstrip().startswith("{"):
        return read_slurm_json(text, source, has_gres)
    if table := find_slurm_table(text, source):
        return read_slurm_table(table, source, zone, has_gres)
    return read_plain_table(text, source, zone, date_order)


def read_job_file(path: Path, zone: tzinfo = UTC, date_order: str | None = None) -> list[JobRecord]:
    return read_jobs(read_text(path), str(path), zone, date_order)
