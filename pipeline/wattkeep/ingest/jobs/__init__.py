"""Jobs from Slurm or a plain table, and their places in a site. See `docs/jobs.md`."""

from wattkeep.ingest.jobs.placing import place_jobs, unknown_places
from wattkeep.ingest.jobs.reading import read_job_file, read_jobs
from wattkeep.ingest.jobs.record import JobRecord
from wattkeep.ingest.jobs.slurm_text import SQUEUE_COMMAND

__all__ = [
    "SQUEUE_COMMAND",
    "JobRecord",
    "place_jobs",
    "read_job_file",
    "read_jobs",
    "unknown_places",
]
