"""What the newest frames say: how old they are, how the clocks stand, how the collectors do."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from wattkeep.bus.kafka.survey import Dated
from wattkeep.bus.topics import TopicPartition
from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import TICK_MS, NicFrame, Origin, PowerFrame
from wattkeep.model.names import first_few
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_seconds
from wattkeep.services.preflight.report import Report, least_offset_s
from wattkeep.wire.codec import decode

WINDOW_S = 7
SERIES_RULES = ("series-conflict", "parts-missing")
_COLLECTOR_RULES = ("collector-slow", "collector-late", "field-missing", *SERIES_RULES)
_SKEW_S = 1.0
# A worker refuses a live frame that is this far ahead of it, and it is half of a lease.
_GRAVE_SKEW_S = 10.0


@dataclass(frozen=True)
class Seen:
    record: Dated
    frame: PowerFrame | NicFrame


def frames_in(records: Iterable[Dated]) -> list[Seen]:
    """Oldest first. What is not a frame is the workers' to report, as a dead letter."""
    seen = []
    for record in sorted(records, key=lambda each: (each.time_s, each.offset)):
        with suppress(InputError):
            if isinstance(frame := decode(record.value), PowerFrame | NicFrame):
                seen.append(Seen(record, frame))
    return seen


def judge_ages(
    report: Report,
    tps: Sequence[TopicPartition],
    seen: Sequence[Seen],
    now_s: float,
    stale_s: float,
) -> None:
    """`now_s` is by the broker's clock, as far as that is known."""
    newest = {each.record.tp: each for each in seen}
    rows = report.figures["frames"] = []
    empty, stale = [], defaultdict(list)
    for tp in tps:
        name, last = f"{tp.topic}/{tp.partition}", newest.get(tp)
        age_s = max(0.0, now_s - last.record.time_s) if last else None
        rows.append({**tp._asdict(), "age_s": age_s, "origin": last and last.frame.origin})
        if last is None or age_s is None:
            empty.append(name)
        elif age_s > stale_s:
            stale[last.frame.origin].append((age_s, name))
    if empty:
        report.warn(first_few(empty), "no frame; start `wattkeep gateway` or `wattkeep generate`")
    for origin, struck in stale.items():
        live = origin is Origin.LIVE
        remedy = "`wattkeep gateway` and its collectors" if live else "`wattkeep generate`"
        (report.error if live else report.warn)(
            first_few([name for _, name in struck]),
            f"the newest {origin} frame is {format_seconds(min(struck)[0])} old; check {remedy}",
        )


def judge_broker_clock(report: Report, low_s: float, high_s: float) -> None:
    """The bounds are on how far the broker is ahead of this machine."""
    ahead_s = least_offset_s(low_s, high_s)
    if abs(ahead_s) > _SKEW_S:
        (report.error if abs(ahead_s) > _GRAVE_SKEW_S else report.warn)(
            "clocks", f"the broker's is {skew_words(ahead_s)} this machine's; run NTP on both"
        )


def skew_words(ahead_s: float) -> str:
    return f"at least {format_seconds(abs(ahead_s))} {'ahead of' if ahead_s > 0 else 'behind'}"


def judge_writer_clock(report: Report, fresh: Sequence[Seen], grace_s: float) -> None:
    """A live tick is sealed after its end, and by the end of its grace, on its writer's clock."""
    delays_s = [
        each.record.time_s - (each.frame.tick + 1)
        for each in fresh
        if each.record.by_broker and each.frame.origin is Origin.LIVE
    ]
    if not delays_s:
        return
    delay_s = report.figures["clocks"]["frame_delay_s"] = min(delays_s)
    off_s = least_offset_s(delay_s - grace_s, delay_s)
    tell = report.error if abs(off_s) > _GRAVE_SKEW_S else report.warn
    if off_s < -_SKEW_S:
        tell("clocks", f"the gateway's is {skew_words(-off_s)} the broker's; run NTP on both")
    elif off_s > _SKEW_S:
        tell(
            "clocks",
            f"live frames reach the broker {format_seconds(delay_s)} after their tick, so the "
            "gateway's clock is behind or it is overloaded; run NTP on both, and check its load",
        )


def judge_collectors(report: Report, site: Site, frames: Iterable[PowerFrame]) -> None:
    """From the last of `frames` in each domain."""
    newest = {frame.domain: frame for frame in frames}
    digests = dict(enumerate(site.sensors.digests))
    fitting = [each for each in newest.values() if digests.get(each.domain) == each.layout]
    if strangers := len(newest) - len(fitting):
        report.error(
            "frames",
            f'those of {strangers:,} of {len(newest):,} domains are not of the site "{site.name}"; '
            "give every command the same site",
        )
    named = {site.tree.names[site.tree.heads[each.domain]]: each for each in fitting}
    tell_conditions(report, fitting, _COLLECTOR_RULES)
    _judge_readings(report, named)


def tell_conditions(report: Report, frames: Iterable[PowerFrame], rules: Sequence[str]) -> None:
    """The first of each rule, with a count of the others."""
    conditions = [each for frame in frames for each in frame.conditions]
    for rule in rules:
        if struck := [each for each in conditions if each.rule == rule]:
            report.warn(
                first_few([each.subject for each in struck]), f"{rule}: {struck[0].summary}"
            )


def _judge_readings(report: Report, frames: Mapping[str, PowerFrame]) -> None:
    slow = {
        name: frame.interval_ms / TICK_MS
        for name, frame in frames.items()
        if frame.interval_ms > WINDOW_S * TICK_MS
        and all(each.rule != "collector-slow" for each in frame.conditions)
    }
    if slow:
        report.warn(
            first_few(list(slow)),
            f"the total is measured every {format_seconds(min(slow.values()))}, which is too slow "
            f"for a {WINDOW_S} s window; collect it every second",
        )
    absent = {name: int((each.sensors.covered_ms == 0).sum()) for name, each in frames.items()}
    sensors = sum(len(each.sensors) for each in frames.values())
    report.figures["sensors"] = {"count": sensors, "absent": sum(absent.values())}
    if struck := [name for name, count in absent.items() if count]:
        report.warn(
            first_few(struck),
            f"{sum(absent.values()):,} of {sensors:,} sensors have no reading newer than "
            "sensors.stale_s; check their collectors, and gateway.names",
        )
