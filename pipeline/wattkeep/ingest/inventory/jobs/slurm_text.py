"""The tables of `squeue` and `sacct --parsable2`. Slurm quotes nothing in either."""

import math
import re
from collections.abc import Mapping, Sequence
from datetime import tzinfo

from wattkeep.ingest.formats.tables.sheet import Row, Sheet, find_sheet
from wattkeep.ingest.inventory.jobs.record import JobRecord
from wattkeep.ingest.inventory.jobs.slurm_job import (
    ACTIVE_STATES,
    SlurmJob,
    allocated_hosts,
    job_records,
)
from wattkeep.ingest.inventory.jobs.times import unix_seconds
from wattkeep.model.errors import InputError
from wattkeep.schema.documents import refuse_lines

# No widths, so that nothing is cut short. No name, which could hold a line that reads as a row.
SQUEUE_COMMAND = (
    "squeue",
    "--all",
    "--states=RUNNING,COMPLETING",
    "--Format=JobID:|,JobArrayID:|,State:|,Partition:|,QOS:|,NodeList:|,tres-alloc:|,"
    "tres-per-node:|,tres-per-job:|,tres-per-task:|,NumTasks:",
)
_SACCT_COMMAND = (
    "sacct --allusers --duplicates --parsable2 --starttime=DAY --endtime=DAY "
    "--format=JobID,State,Partition,QOS,NodeList,AllocTRES,Start,End,JobName"
)
# squeue's START_TIME and END_TIME are left out: what it lists runs now, and the end is a forecast.
_FIELDS = {
    title: field
    for field, titles in {
        "id": "jobid jobidraw",
        "name": "name jobname",
        "state": "st state",
        "partition": "partition",
        "qos": "qos",
        "nodes": "nodelist nodelist(reason)",
        "allocated": "alloctres tres_alloc tres",
        "per_node": "tres_per_node tres_per_n gres",
        "per_job": "tres_per_job",
        "per_task": "tres_per_task",
        "tasks": "tasks ntasks",
        "het_id": "het_job_id",
        "start": "start",
        "end": "end",
    }.items()
    for title in titles.split()
}
_JOB_ID = re.compile(r"[0-9]+(?:[_+](?:[0-9]+|\[[-0-9,%:.]*\]?))?(?P<step>\.\S+)?")
_REASON = re.compile(r"\s(\([^()]*(?:\([^()]*\)[^()]*)*\))$")


def find_slurm_table(text: str, source: str) -> Sheet | None:
    """Only the header is read as CSV: a quote in a job's name means nothing to Slurm."""
    lines = text.split("\n")
    at = next((i for i, line in enumerate(lines[:50]) if _is_header(line)), None)
    table = None if at is None else find_sheet("\n" * at + lines[at].strip(" "), source, _known)
    if at is None or table is None:
        return None
    if table.separator not in "| " or '"' in lines[at]:
        return find_sheet(text, source, _known)
    titles = table.header.cells
    rows = (
        Row(number, _cells(line, table.separator, titles))
        for number, line in enumerate(lines[at + 1 :], at + 2)
        if line.strip(" \t|")
        and line != lines[at]
        and not line.startswith(("#", "```", "CLUSTER: "))
    )
    return Sheet(table.separator, table.header, tuple(rows))


def read_slurm_table(
    table: Sheet, source: str, zone: tzinfo, has_gres: bool = False
) -> list[JobRecord]:
    fields = [_field(title) for title in table.header.cells]
    padded = table.separator == " " and ("start" in fields or "JobName" in table.header.cells)
    if "nodes" not in fields or padded:
        cause = "without --parsable2, sacct cuts cells short" if padded else "no column lists nodes"
        raise InputError(
            f"{source}:{table.header.line}: {cause}; run plain `squeue`, or `{_SACCT_COMMAND}`"
        )
    jobs: dict[tuple[str, float], SlurmJob] = {}
    problems, has_rows = [], False
    for row in table.rows:
        cells = {f: cell for f, cell in reversed([*zip(fields, row.cells, strict=False)]) if f}
        # Of two columns of ids, one may have the plain number, and one its place in an array.
        ids = [cell for f, cell in zip(fields, row.cells, strict=False) if f == "id"]
        cells["raw_id"] = next(filter(str.isdigit, ids), "")
        if longer := [each for each in ids if "_" in each or "+" in each]:
            cells["id"] = longer[0]
        is_short = len(row.cells) < len(fields) and not _JOB_ID.fullmatch(row.cells[0])
        if fields[-1] == "name" and has_rows and is_short:
            continue  # the rest of a name that has a line break in it
        has_rows = True
        try:
            if len(row.cells) < len(fields) or table.overflow(row):
                if cells.get("state", "").upper() in ("PD", "PENDING"):
                    continue  # padded with spaces, its empty list of nodes is no cell at all
                raise ValueError(
                    f"{len(row.cells)} cells stand under {len(fields)} columns; "
                    "check that the output is whole"
                )
            if job := _job(cells, zone):
                jobs[job.id, job.start] = job
        except ValueError as error:
            problems.append(f"{source}:{row.line}: {error}")
    refuse_lines(problems)
    return job_records(list(jobs.values()), source, has_gres)


def _is_header(line: str) -> bool:
    return bool(_known(re.split(r'[\s|,;"]+', line)) or _known(line.split("|")))


def _field(title: str) -> str | None:
    return _FIELDS.get(title.lower().replace(" ", ""))


def _known(titles: Sequence[str]) -> int:
    fields = {_field(title) for title in titles} - {None}
    return len(fields) if "id" in fields and fields & {"state", "nodes", "allocated"} else 0


def _cells(line: str, separator: str, titles: Sequence[str]) -> tuple[str, ...]:
    """Cells beyond the number of columns come from separators in the job's name."""
    if separator == "|":
        cells = line.split("|")
    elif reason := _REASON.search(line.rstrip()):
        cells = [*line[: reason.start()].split(), reason[1]]
    else:
        cells = line.split()
    extra = len(cells) - len(titles)
    name = next((i for i, title in enumerate(titles) if _field(title) == "name"), None)
    if extra > 0 and name is not None:
        cells[name : name + extra + 1] = [separator.join(cells[name : name + extra + 1])]
    return tuple(cell.strip() for cell in cells)


def _job(cells: Mapping[str, str], zone: tzinfo) -> SlurmJob | None:
    """None for a job that holds no node, and for a step, whose GPUs are its job's."""
    job_id = _JOB_ID.fullmatch(cells["id"])
    if job_id is None:
        raise ValueError(f'"{cells["id"][:80]}" is not a job id; check that the output is whole')
    state = cells.get("state", "R").upper().partition(" ")[0]
    start = unix_seconds(cells["start"], zone) if "start" in cells else -math.inf
    end = unix_seconds(cells.get("end", ""), zone)
    if start is not None and end is not None and end < start:
        end = unix_seconds(cells["end"], zone, later=True)
    if job_id["step"] or start is None or (end is None and state not in ACTIVE_STATES):
        return None
    hosts = allocated_hosts(cells["nodes"])
    name, qos, partition, allocated, per_node = (
        cells.get(field, "") for field in ("name", "qos", "partition", "allocated", "per_node")
    )
    end = math.inf if end is None else end
    whole_id, tasks = job_id[0], cells.get("tasks", "")
    if (leader := cells.get("het_id", "")).isdecimal() and int(leader) and whole_id.isdecimal():
        whole_id = f"{leader}+{int(whole_id) - int(leader)}"
    job = SlurmJob(
        *(whole_id, name, hosts, qos, partition, allocated, per_node, start, end),
        per_job=cells.get("per_job"),
        per_task=cells.get("per_task", ""),
        tasks=int(tasks) if tasks.isdecimal() and len(tasks) < 10 else 1,
        raw_id=cells["raw_id"],
    )
    return job if hosts else None
