"""The job in wattkeep's consumer, and the baselines that show what that consumer costs."""

import asyncio
from collections.abc import Callable
from uuid import uuid4

from benchmarks.speed import telegraf
from benchmarks.speed.peers.jobs import FrameJob
from benchmarks.speed.peers.tally import Feed, Tally, serve
from wattkeep.bus.kafka.faust_consumer import FaustConsumer
from wattkeep.bus.records import Record
from wattkeep.core.domain_stage import DomainStage
from wattkeep.model.messages.reports import DomainReport
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.codec import decode


async def _consume(feed: Feed, work: Callable[[bytes], None]) -> None:
    async def take(record: Record, acknowledge: Callable[[], object]) -> None:
        work(record.value)
        acknowledge()

    config = KafkaConfig(bootstrap=(feed.address,), prefix=uuid4().hex)
    await FaustConsumer(config, [feed.topic], lambda _: None, take).run()


def frames(tally: Tally) -> None:
    asyncio.run(_consume(tally.feed, FrameJob(tally).take))


def stage(tally: Tally) -> None:
    """All that a domain stage does. It ends once every frame has its report."""
    site = load_site(tally.feed.site)
    domains = DomainStage(SiteConfig(site, Settings()), range(site.domains))
    awaited = tally.feed.messages

    def push(message: bytes) -> None:
        nonlocal awaited
        tally.begin()
        awaited -= sum(isinstance(each, DomainReport) for each in domains.push(decode(message)))
        if not awaited:
            tally.end()

    asyncio.run(_consume(tally.feed, push))


async def _read_bare(feed: Feed, work: Callable[[bytes], None]) -> None:
    async with telegraf.bare_consumer(feed.address, feed.topic) as consumer:
        left = feed.messages
        while left:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                left -= len(records)
                for record in records:
                    work(record.value)


def frames_without_faust(tally: Tally) -> None:
    asyncio.run(_read_bare(tally.feed, FrameJob(tally).take))


def frames_from_memory(tally: Tally) -> None:
    job, messages = FrameJob(tally), list[bytes]()
    asyncio.run(_read_bare(tally.feed, messages.append))
    for message in messages:
        job.take(message)


def count(tally: Tally) -> None:
    feed = tally.feed
    tally.end(feed.messages / asyncio.run(telegraf.count(feed.address, feed.topic, feed.messages)))


if __name__ == "__main__":
    serve(frames, stage, frames_without_faust, frames_from_memory, count)
