"""From a site file's entries to devices: ratings in watts, feeds, and what racks inherit."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from wattkeep.model.topology.breakers import TripCurve
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.hardware import Platform
from wattkeep.model.topology.wiring import LINES
from wattkeep.model.units import Rating
from wattkeep.schema.site.entries import DeviceEntry, FeedEntry

LEVELS = {level.label: level for level in Level}


def feeds_of(entry: DeviceEntry) -> tuple[FeedEntry, ...]:
    """However they are written. A root's building is among them."""
    names = filter(None, (entry.parent, entry.second_feed))
    return entry.feeds or tuple(map(_plain_feed, names))


@lru_cache(maxsize=64)
def _plain_feed(name: str) -> FeedEntry:
    """Kept, since neighbours name the same few feeds, and a large site has very many."""
    return FeedEntry(device=name)


def make_device(entry: DeviceEntry, platform: Platform | None, is_root: bool) -> Device | None:
    """None for a rack whose platform did not load."""
    level, feeds = LEVELS[entry.level], () if is_root else feeds_of(entry)
    shares = tuple(each.share for each in feeds if each.share is not None)
    cords = tuple(each.lines or entry.lines or () for each in feeds)
    volts = (entry.voltage or 0) / (math.sqrt(3) if entry.phases == len(LINES) else 1)
    w_per_a, derate = volts * (entry.power_factor or 1), entry.derate or 1
    rating_w = _watts(entry.rating, w_per_a * (entry.phases or 0), entry.power_factor) * derate
    device = Device(
        entry.name,
        level,
        tuple(each.device for each in feeds),
        rating_w,
        entry.load or 0,
        entry.meter is not False,
        shares=shares if len(set(shares)) > 1 else (),
        cords=cords if any(cords) else (),
        phases=entry.phases or 0,
        w_per_a=w_per_a,
        derate=derate,
        trip_curve=TripCurve(entry.trip_curve) if entry.trip_curve else None,
        accuracy=entry.accuracy or 0.0,
    )
    if not level.is_rack:
        return device
    if platform is None:
        return None
    gpus = platform.gpus_per_rack if entry.gpus is None else entry.gpus
    # A server's own PSUs and meter seldom report, so a host is measured by its GPUs.
    is_host = level is Level.HOST
    psus = platform.psus_per_rack * (not is_host) if entry.psus is None else entry.psus
    load_w = platform.rack_load * (gpus / platform.gpus_per_rack if is_host else 1)
    return replace(
        device,
        rating_w=min(rating_w, psus * platform.psu_rating or math.inf),
        load_w=load_w if entry.load is None else entry.load,
        metered=not (psus or is_host) if entry.meter is None else entry.meter,
        gpus=gpus,
        min_cap_w=platform.min_cap,
        max_cap_w=platform.max_cap,
        psus=psus,
        psu_rating_w=platform.psu_rating,
    )


def with_rated_feeds(
    entry: DeviceEntry, device: Device, devices: Mapping[str, Device]
) -> Iterator[Device]:
    """The device, after a branch with no meter for each feed that has a rating of its own."""
    feeds = list(device.feeds)
    for i, feed in enumerate(entry.feeds or ()):
        if feed.rating:
            supply, cords = devices[feed.device], feed.lines or entry.lines or ()
            one_cord = cords[0] if len(set(cords)) == 1 else ""
            # What an amp in this feed stands for, as a multiple of an amp on one line above it.
            lines = 1.0 if supply.phases == 1 or one_cord in LINES else float(len(LINES))
            lines = math.sqrt(3) if supply.phases != 1 and "-" in one_cord else lines
            has_lines = feed.rating.unit == "A" and lines == len(LINES)
            feeds[i] = rated_feed_name(entry, feed)
            yield Device(
                feeds[i],
                Level.BRANCH,
                (feed.device,),
                _watts(feed.rating, supply.w_per_a * lines, entry.power_factor),
                metered=False,
                phases=len(LINES) * has_lines,
                w_per_a=supply.w_per_a * has_lines,
            )
    yield device if not entry.feeds else replace(device, feeds=tuple(feeds))


def rated_feed_name(entry: DeviceEntry, feed: FeedEntry) -> str:
    return f"{entry.name}@{feed.device}"


def _watts(rating: Rating | None, w_per_a: float, power_factor: float | None) -> float:
    """Infinite where it cannot be told, which the checks refuse."""
    if rating is None:
        return math.inf
    return rating.amount * {"W": 1, "VA": power_factor or 1, "A": w_per_a or math.inf}[rating.unit]
