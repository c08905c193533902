"""The private parts of aiokafka and Faust that the two compat files rely on.

A release of either library that renames one would otherwise switch our override off in silence.
What the overrides do is tested against real brokers, beside this file and in `tests/faults`.
"""

import asyncio
import inspect

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient

from wattkeep.bus.kafka import compat_aiokafka, compat_faust

OURS_ALONE = {"_ask_address", "_ask_node", "_give_up_dropped_brokers"}
SUBCLASSES = [
    compat_aiokafka._Client,
    compat_faust._ConsumerThread,
    compat_faust._Consumer,
    compat_faust.PatchedApp,
]
OVERRIDES = [
    pytest.param(subclass, name, id=name)
    for subclass in SUBCLASSES
    for name, member in vars(subclass).items()
    if inspect.isfunction(member) and name not in OURS_ALONE and name != "__init__"
]


@pytest.mark.parametrize(("subclass", "name"), OVERRIDES)
def test_each_override_still_replaces_a_method_of_the_same_kind(subclass, name):
    ours, theirs = getattr(subclass, name), getattr(subclass.__base__, name)
    assert inspect.iscoroutinefunction(ours) == inspect.iscoroutinefunction(theirs)


@pytest.mark.parametrize("kind", [AIOKafkaConsumer, AIOKafkaProducer, AIOKafkaAdminClient])
def test_each_client_has_the_attributes_that_hardening_reads_or_replaces(kind):
    async def attributes():
        owner = kind(bootstrap_servers="127.0.0.1:1")
        found = set(vars(getattr(owner, "client", None) or owner._client))
        await (owner.close() if kind is AIOKafkaAdminClient else owner.stop())
        return found

    options = {f"_{name}" for name in compat_aiokafka._CONNECTION_OPTIONS}
    assert options | {"_conns", "_sync_task"} <= asyncio.run(attributes())
