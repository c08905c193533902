"""A notifier as a deployment file makes it, and timelines to give it."""

import asyncio
import json

import yaml

from tests.support.messages import TICK
from tests.support.runs import T0, power
from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Alert
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep_sinks.configured import hooks

HALL = load_site("hall")
AT_ONCE = {"hold": {"info": 0, "warning": 0, "critical": 0}}


def notifier(folder, *receivers, site=HALL, checkpointed=False, **rest):
    path = folder / "hooks.yaml"
    path.write_text(yaml.safe_dump({"receivers": list(receivers), **rest}))
    deployment = load_deployment(path)
    setup = SiteConfig(site, deployment.settings)
    (made,) = hooks(deployment, setup, Origin.LIVE, "wattkeep", False, checkpointed)
    return made


def total(tick):
    return power(tick - T0, 1000)


def span(rule, subject, severity, start, end=None, summary="too much"):
    """An alert's results, with times in seconds from TICK."""
    head = f"{rule}:{subject}:{start}", rule, subject, Severity(severity), summary, TICK + start
    ended = [] if end is None else [Alert(TICK + end, *head, TICK + end)]
    return [Alert(TICK + start, *head, None), *ended]


def play(made, spans, seconds):
    results = [each for one in spans for each in one]
    for tick in (TICK + second for second in seconds):
        made.offer([total(tick), *(each for each in results if each.tick == tick)])


def queued(made, route=0):
    """What a notifier that was never started would send."""
    return [json.loads(body) for body in made.routes[route].outboxes["alert"]]


async def deliver(made, results):
    await made.start()
    made.offer(results)
    await made.close()
    return made


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110 - What it waits for is in another thread.
            await asyncio.sleep(0.02)
