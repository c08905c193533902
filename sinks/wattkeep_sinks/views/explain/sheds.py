"""The times that a job was told to stop, and why."""

from collections.abc import Iterator

from wattkeep.model.messages.results import JobShed
from wattkeep.model.units import format_time, format_watts
from wattkeep.store.queries import jobs as queries
from wattkeep.store.reading import Run
from wattkeep_sinks.views.explain.stretches import Facts

_MOST_TOLD = 3
_OUTCOMES = {
    "warned": "It is due to stop at {due}.",
    "stopped": "It stopped at {stopped}, and waits for room.",
    "released": "It stopped at {stopped}, and was let back at {end}.",
    "withdrawn": "The need ended at {end}, before it was due to stop.",
    "ignored": "It did not stop when due, at {due}. The job agent may be in shadow.",
    "restarted": "It stopped at {stopped}, and ran again from {end} without being let back.",
}


def job_sheds(run: Run, job: str) -> list[Facts]:
    """In time order."""
    return [_facts(each) for each in queries.sheds(run, job)]


def is_stopped_at(shed: Facts, time: str) -> bool:
    return bool(shed["stopped"] and shed["stopped"] <= time < (shed["end"] or "~"))


def shed_sentences(answer: Facts) -> Iterator[str]:
    """The one that stopped it at the moment in question, or else the latest few."""
    then = [each for each in answer["sheds"] if is_stopped_at(each, answer["at"] or "")]
    for shed in then or answer["sheds"][-_MOST_TOLD:]:
        # A reload lets a job back whether or not it has stopped.
        is_early = shed["outcome"] == "released" and not shed["stopped"]
        yield (
            f"At {shed['start']} it was told to stop ({shed['method']}): with every job at its "
            f"floor, {shed['device']} would still be {format_watts(shed['excess_w'])} over its "
            f"target, and this job frees {format_watts(shed['freed_w'])}. "
        ) + _OUTCOMES["withdrawn" if is_early else shed["outcome"]].format_map(shed)


def _facts(shed: JobShed) -> Facts:
    times = {key: getattr(shed, key) for key in ("start", "due", "stopped", "end")}
    facts = {key: getattr(shed, key) for key in ("outcome", "device", "excess_w", "freed_w")}
    facts |= {key: None if tick is None else format_time(tick) for key, tick in times.items()}
    return facts | {"method": shed.method.value}
