"""An explanation in words. All of it is plain text, which whoever shows it must escape."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wattkeep.model.jobs import LOWEST_PRIORITY
from wattkeep.model.names import first_few
from wattkeep.model.units import format_seconds, format_watts
from wattkeep_sinks.views.explain.heat import heat_reason
from wattkeep_sinks.views.explain.sheds import is_stopped_at, shed_sentences
from wattkeep_sinks.views.explain.stretches import Facts
from wattkeep_sinks.views.report.job_totals import job_totals_sentences

_THROTTLES = {"thermal": "their thermal limit", "power_brake": "a power brake"}
_SLOWED_BY = {
    "thermal": "Its GPUs were slowed by their thermal limit. Check their cooling.",
    "power_brake": "Its GPUs were slowed by a power brake. Check its racks' feeds and PSUs.",
    "lower_limit": (
        "Hosts held a lower limit than wattkeep set: another tool's, or their own fallback after "
        "a lease ran out."
    ),
}
_UNCONFIRMED = {
    "open_loop": "Never: this is a replay, and no host received the cap.",
    "already_applied": "Hosts had this limit already.",
    "not_reported": "Never: the hosts did not report their limits.",
    "unidentified": "Unknown: hosts' reports do not say which GPUs were this job's.",
    "eased": "No: the cap rose again before hosts reported it.",
    "run_ended": "No: the run ended before hosts reported it.",
    "pending": "Not yet: no host's report has confirmed this cut so far.",
    "never": "Never: no host's report confirmed this cut. Check that hosts apply their caps.",
}
_FLOOR_CAUSES = {
    "start": "a new job that is large enough to break the swing limit starts under a floor",
    "swing": "it swung the site too far for the grid profile",
    "release": "the floor came down, because the swing left room for that or the job had stopped",
    "shed": "the floor was shed, because protection and curtailment come first",
}
# GPUs that draw under this share of their cap are not held back by it.
_BINDING_SHARE = 0.9
_NAMES_SHOWN = 5


class Sentence(NamedTuple):
    label: str
    text: str


def headline(answer: Facts) -> str:
    job, at, state = answer["job"], answer["at"], answer["state"]
    if any(is_stopped_at(each, at or "") for each in answer["sheds"]):
        return f"At {at}, {job} had been stopped for lack of power."
    if state == "capped":
        verb = "would have been" if answer["open_loop"] else "was"
        cap = answer["cap"]
        usual = f", down from {format_watts(cap['max_cap_w'])}" if cap["max_cap_w"] else ""
        if answer["hosts"] and answer["hosts"]["above_cap"] and not answer["open_loop"]:
            usual += ", but its hosts were not applying that"
        return (
            f"At {at}, {job} {verb} capped at {format_watts(cap['cap_w'])} a {_unit(cap)}{usual}."
        )
    if state == "never_capped":
        return f"wattkeep never capped {job} in this run."
    if state == "not_running":
        return f"At {at}, {job} was not running."
    if state == "no_data":
        return f"At {at}, wattkeep had no data, and no cap on {job}."
    return f"At {at}, wattkeep did not cap {job}."


def notes(answer: Facts) -> Iterator[str]:
    """What holds for the whole run, in either answer."""
    shadow = [f"from {each['start']} to {each['end']}" for each in answer["shadow"]]
    if 0 < sum(each["duration_s"] for each in answer["shadow"]) < answer["duration_s"]:
        yield (
            f"wattkeep was in shadow {first_few(shadow)}. No cap of that time was really "
            "applied: they are those that Dimmer would have set."
        )
    elif answer["open_loop"]:
        what = "run is in shadow" if answer["origin"] == "live" else "is a replayed trace"
        yield (
            f"This {what}: no cap was really applied, and the load did not react. "
            "These are the caps that Dimmer would have set."
        )
    elif answer["origin"] == "simulated":
        yield "This run is simulated."
    if not answer["dimmer_enabled"]:
        yield "Dimmer was off (dimmer.enabled=false), so no reading could lead to a cap."
    if limit_w := answer["gpu_limit_w"]:
        yield (
            f"dimmer.gpu_limit_w held every GPU to {format_watts(limit_w)} throughout. "
            "That is not counted as a cap, nor in the slowdown."
        )


def sentences(answer: Facts) -> list[Sentence]:
    """The lines under the headline, for one job."""
    totals = (
        [*map(Sentence._make, job_totals_sentences(answer["totals"]))] if answer["totals"] else []
    )
    totals[:0] = (Sentence("Shed", text) for text in shed_sentences(answer))
    if answer["at"] is None:
        hosts = Sentence(
            "Hosts", "No host reported another slowdown. Not all collectors tell of them."
        )
        return [Sentence("Seen", _seen(answer)), *_floors(answer), hosts, *totals]
    lines = _capped(answer) if answer["cap"] else _uncapped(answer)
    return [*lines, *_floors(answer), *_circumstances(answer), *totals]


def clock(time: str, beside: str) -> str:
    """The time of day alone, if the date is that of `beside`."""
    return time[11:19] if time[:10] == beside[:10] else time


def floor_reason(change: Facts) -> str:
    if change["cause"] == "swing" and change["swing_w"] and change["limit_w"]:
        return (
            f"the site swung by {format_watts(change['swing_w'])} peak to peak, against the grid "
            f"profile's limit of {format_watts(change['limit_w'])}"
        )
    return _FLOOR_CAUSES.get(change["cause"], str(change["cause"]))


def _floors(answer: Facts) -> Iterator[Sentence]:
    given = [change for change in answer["floors"] if change["floor_w"]]
    if not given:
        return
    at, in_force = answer["at"], answer["floor"]
    change = in_force or given[0]
    when = clock(change["time"], at or answer["first_seen"])
    floor = f"{format_watts(change['floor_w'])} a GPU"
    if in_force:
        words = f"{floor if change['floor_w'] else 'None'} since {when}"
    else:
        words = f"{'None then. ' if at else ''}Its first was {floor}, from {when}"
    words += f": {floor_reason(change)}."
    if change["floor_w"] and (in_force or not at):
        words += " Hosts fill the job's lulls up to a floor, which costs energy and some speed."
    if answer["cap"] and in_force and answer["cap"]["cap_w"] < in_force["floor_w"]:
        words += " The cap was lower then, and hosts never fill above it."
    yield Sentence("Floor", words)


def _unit(cap: Facts) -> str:
    """In a trace with no site, what is capped is each device."""
    return "device" if cap["max_cap_w"] is None else "GPU"


def _capped(answer: Facts) -> Iterator[Sentence]:
    cap, at = answer["cap"], answer["at"]
    cut, first = cap["cut"], cap["first_cut"]
    if other := cap["taken_from"]:
        yield Sentence(
            "Shared rack",
            f"Its GPUs in {other['rack']} could not be told from those of the other jobs there, so "
            f"hosts gave them the lowest cap of the rack's jobs: that of {other['job']}. Label the "
            "GPUs' metrics with their job to tell them apart.",
        )
    if cut["cause"] == "release":
        # A record of the last minutes can begin in the middle of a stretch.
        held = f" {cap['held_by']} holds it down." if cap["held_by"] else ""
        yield Sentence("Cause", f"It was cut before this record begins.{held}")
        yield Sentence("Released", _released(cap, at))
        yield Sentence("Cost", _cost(cap, answer["hosts"]))
        return
    if first != cut and (first["cause"] == "release" or first["previous_w"]):
        yield Sentence("First cut", "Before this record begins.")
    elif first != cut:
        yield Sentence("First cut", f"{_reason(first, at)} Cut to {format_watts(first['cap_w'])}.")
    yield Sentence("Cause" if first == cut else "Latest cut", _reason(cut, at))
    if cut["device"] and not other:
        yield Sentence("Why this job", _why_this_job(answer))
    units = f"all {answer['gpus']:,} {_unit(cap)}s" if answer["gpus"] > 1 else f"its {_unit(cap)}"
    before = format_watts(cut["previous_w"]) if cut["previous_w"] else "uncapped"
    yield Sentence("Set", f"From {before} to {format_watts(cut['cap_w'])}, on {units}.")
    yield Sentence("Confirmed", _confirmed(cut["confirmation"], at))
    if cap["easing"]:
        rose = f"The cap rose to {format_watts(cap['cap_w'])} at {clock(cap['since'], at)}"
        held = f"all that {cap['held_by']} had room for" if cap["held_by"] else "a step at a time"
        if cut["cause"] == "ramp" and not cap["held_by"]:
            held = "at the grid profile's ramp"
        yield Sentence("Easing", f"{rose}, {held}.")
    if cap["demand_lifted"]:
        yield Sentence(
            "Waiting",
            f"{cut['device']} no longer needed the cut. A cap rises only as far as every device "
            "above the job has room, and not while readings are missing.",
        )
    yield Sentence("Released", _released(cap, at))
    yield Sentence("Cost", _cost(cap, answer["hosts"]))


def _reason(cut: Facts, at: str) -> str:
    when, device, cause = f"At {clock(cut['time'], at)}", cut["device"], cut["cause"]
    if cause == "ramp":
        return (
            f"{when} the job was new, so it started at a low cap, to climb at the grid profile's "
            "ramp. No device asked for this."
        )
    if device is None:
        return (
            f"{when} hosts reported a limit far under their cap, which wattkeep did not set: their "
            "fallback after a lease ran out, or another tool's. The cap followed, to climb from it."
        )
    if cause == "start":
        return (
            f"{when} the job was new or idle. Had all such GPUs under {device} gone to their "
            "highest limit at once, a breaker could have heated too far before a cut landed."
        )
    if cause == "sharing":
        return (
            f"{when} {device} was full. Over all full devices together, some of this job's watts "
            "did more for a higher priority, or for the weighted work of its own."
        )
    if "heat" in cut:
        return f"{when} {heat_reason(cut)}"
    if cut["threshold_w"] is None:
        return f"{when} {device} had been silent too long, so its jobs took the fallback cap."
    reading, limit = format_watts(cut["reading_w"]), format_watts(cut["limit_w"])
    share = f"{100 * cut['threshold_w'] / max(cut['limit_w'], 1):.3g}%"
    line = f"{format_watts(cut['threshold_w'])} ({share} of its limit of {limit})"
    subject, threshold = {
        "step": (f"{device} read {reading}", f"the fast trigger of {line}"),
        "capacity": (f"{device}, short of a PSU or a feed, read {reading}", None),
        "reserve": (f"the site keeps a reserve, and {device} would have drawn {reading}", None),
        "blind": (f"{device} lacked readings, and at worst drew {reading}", None),
        "curtailment": (
            f"{device} read {reading}",
            f"the line that holds the curtailment, then at {limit}",
        ),
    }.get(cause, (f"the 7 s mean of {device} was {reading}", None))
    threshold = threshold or f"the trigger of {line}"
    if cut["auto"]:
        return (
            f"{when} {subject}. With trigger=auto, its worst recent second is held under "
            f"{cut['auto']:.1%} of its limit of {limit} while its meter is trusted."
        )
    if cut["reading_w"] >= cut["threshold_w"]:
        over = "just over" if reading == format_watts(cut["threshold_w"]) else "over"
        return f"{when} {subject}, {over} {threshold}."
    return (
        f"{when} {subject}, under {threshold}. It was already being held down, and Dimmer "
        "adjusted its jobs' caps to keep it there."
    )


def _why_this_job(answer: Facts) -> str:
    cap = answer["cap"]
    device, jobs = cap["cut"]["device"], cap["jobs_under_device"]
    if cap["cut"]["cause"] == "fallback":
        return f"It had GPUs under {device}. Every job there falls back, whatever its priority."
    if cap["cut"]["cause"] == "start":
        return "Every new or idle job waits at such a cap, whatever its priority."
    if "heat" in cap["cut"]:
        return f"It had GPUs in {device}. Heat caps every job there, whatever its priority."
    mine = next((each for each in jobs if each["job"] == answer["job"]), None)
    if mine is None:
        return f"It had GPUs under {device}. The run does not record which other jobs did."
    if len(jobs) == 1:
        return f"It was the only job under {device}."
    others = [each for each in jobs if each is not mine]
    lower = [each for each in others if each["priority"] < mine["priority"]]
    equal = [each for each in others if each["priority"] == mine["priority"]]
    higher = [each for each in others if each["priority"] > mine["priority"]]
    words = [
        f"It had priority {priority(mine)}, and {mine['gpus']:,.0f} of the "
        f"{sum(each['gpus'] for each in jobs):,.0f} GPUs under {device}.",
        f"Lower priorities go first: {_gave(lower)}."
        if lower
        else "No job there had a lower priority.",
    ]
    if equal:
        words.append(
            f"At the same priority, {_gave(equal)}; among equals, watts come from where they "
            "cost least weighted speed, and from large pre-training jobs last."
        )
    if higher:
        words.append(f"At higher priorities, {_gave(higher)}.")
    lower_has_more = any((each["cap_w"] or 0) > each["floor_w"] for each in lower)
    higher_gave = any(each["cap_w"] is not None for each in higher)
    if (higher and lower_has_more) or (higher_gave and (mine["cap_w"] or 0) > mine["floor_w"]):
        words.append(
            f"All but the top priority go down to {answer['soft_floor']:.0%} of their highest "
            "limit before any goes further."
        )
    return " ".join(words)


def priority(job: Facts) -> str:
    return "none" if job["priority"] == LOWEST_PRIORITY else str(job["priority"])


def _gave(jobs: Sequence[Facts]) -> str:
    cut = [each for each in jobs if each["cap_w"] is not None]
    floored = sum(each["cap_w"] <= each["floor_w"] for each in cut)
    count = f"{len(cut) or 'none'} of {len(jobs)} jobs {'was' if len(cut) < 2 else 'were'} cut"
    if len(jobs) == 1:
        count = f"{jobs[0]['job']} was {'cut' if cut else 'not cut'}"
    if not floored:
        return count
    return f"{count} to the floor" if floored == len(cut) else f"{count}, {floored} to the floor"


def _confirmed(confirmation: Facts, at: str) -> str:
    if confirmation["status"] in _UNCONFIRMED:
        return _UNCONFIRMED[confirmation["status"]]
    late = " That is late: check that commands reach them." * (confirmation["status"] == "late")
    return (
        f"Hosts reported {format_watts(confirmation['applied_w'])} at "
        f"{clock(confirmation['time'], at)}, {format_seconds(confirmation['after_s'])} later.{late}"
    )


def _released(cap: Facts, at: str) -> str:
    stretch, began = cap["stretch"], cap["release_began"]
    lasted = f"{format_seconds(stretch['duration_s'])} after the first cut"
    rising = f" The cap began its last climb at {clock(began, at)}." if began else ""
    if stretch["end"] is None:
        return f"Not by the end of the record, {lasted}.{rising}"
    ended = ", as the job ended" if cap["ended_with_job"] else ""
    return f"At {clock(stretch['end'], at)}{ended}, {lasted}.{rising}"


def _cost(cap: Facts, hosts: Facts | None) -> str:
    slowdown, lost = cap["modelled_slowdown"], cap["stretch"]["modelled_gpu_hours_lost"]
    if slowdown is None or lost is None:
        return "Not modelled: the run does not know the hardware."
    words = f"{slowdown:.1%} slower at this cap, and {lost:,.2f} GPU-hours lost over the stretch."
    if (measured := cap["measured_slowdown"]) is not None:
        return f"Measured from its step: {measured:z.1%} slower. Modelled: {words}"
    words = f"Modelled, not measured: {words}"
    if hosts and hosts["draw_w"] is not None and hosts["draw_w"] < _BINDING_SHARE * cap["cap_w"]:
        words += " Its mean draw was well under the cap, so the real cost may be lower."
    return words


def _uncapped(answer: Facts) -> Iterator[Sentence]:
    at, stretches = answer["at"], answer["stretches"]
    if answer["state"] == "not_running":
        yield Sentence("Seen", _seen(answer))
    for spared in answer["spared_by"][:_NAMES_SHOWN]:
        mine = next(each for each in spared["jobs"] if each["job"] == answer["job"])
        cut = [each for each in spared["jobs"] if each["cap_w"] is not None]
        names = first_few(
            [f"{each['job']} (priority {priority(each)})" for each in cut], _NAMES_SHOWN
        )
        yield Sentence(
            "Spared",
            f"{spared['device']} capped {names}, and asked nothing of this job "
            f"(priority {priority(mine)}).",
        )
    words = [f"The last ended at {clock(s['end'], at)}." for s in stretches if s["start"] < at][-1:]
    words += [f"The next began at {clock(s['start'], at)}." for s in stretches if s["start"] > at][
        :1
    ]
    yield Sentence("Other caps", " ".join(words) or "None in this run.")


def _circumstances(answer: Facts) -> Iterator[Sentence]:
    if hosts := answer["hosts"]:
        draw = "is unknown" if hosts["draw_w"] is None else f"was {format_watts(hosts['draw_w'])}"
        limit = "hosts reported no limit"
        if hosts["applied_w"] is not None:
            limit = f"the mean limit on its hosts was {format_watts(hosts['applied_w'])}"
        span = f"{format_seconds(hosts['span_s'])} from {clock(hosts['start'], answer['at'])}"
        yield Sentence("Hosts", f"In the {span}, its mean draw {draw}, and {limit}.")
        yield from (Sentence("Slowed", _SLOWED_BY[each]) for each in hosts["slowed_by"])
    for name, first in answer["first_throttled"].items():
        if not (hosts and name in hosts["slowed_by"]):
            when = f"Not then, but first at about {clock(first, answer['at'])}"
            yield Sentence("Also", f"{when}, its GPUs were slowed by {_THROTTLES[name]}.")
    missing = answer["missing_data"]
    if missing["undecided"]:
        yield Sentence("No data", "This second lies in a gap in the record.")
    elif missing["whole_site"]:
        yield Sentence("No data", "No readings came from any domain.")
    elif missing["domains"]:
        yield Sentence(
            "No data",
            f"No readings came from {first_few(missing['domains'], _NAMES_SHOWN)}. For any GPUs "
            "of the job there, wattkeep had only the last figures it saw.",
        )
    yield from (Sentence("Alert", alert["summary"]) for alert in answer["alerts"])


def _seen(answer: Facts) -> str:
    return f"From about {answer['first_seen']} to {answer['last_seen']}."
