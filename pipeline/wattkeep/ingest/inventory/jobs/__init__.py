"""Jobs from Slurm or a plain table, and their places in a site. See `docs/concepts/jobs.md`."""

from wattkeep.ingest.inventory.jobs.placing import place_jobs, unknown_places
from wattkeep.ingest.inventory.jobs.reading import read_job_file, read_jobs
from wattkeep.ingest.inventory.jobs.record import JobRecord
from wattkeep.ingest.inventory.jobs.slurm_text import SQUEUE_COMMAND

__all__ = [
    "SQUEUE_COMMAND",
    "JobRecord",
    "place_jobs",
    "read_job_file",
    "read_jobs",
    "unknown_places",
]
