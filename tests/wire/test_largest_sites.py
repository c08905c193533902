"""A power frame or a command cannot be cut into chunks, so those of the largest sites must fit."""

import msgspec
import numpy as np
import pytest

from tests.support.invariants import trial
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import CapCommand, RerouteCommand
from wattkeep.wire.chunks import MAX_MESSAGE_BYTES
from wattkeep.wire.codec import encode


@pytest.fixture(scope="module", params=["million", "fabric131k"])
def first_tick(request):
    given = trial("steady", 0, site=request.param)
    first = next(iter(given.simulator()))
    outputs = Pipeline(given.site, given.settings).step(first.tick, first.frames)
    return given, first.frames, outputs


def test_every_frame_fits_one_message(first_tick):
    _, frames, _ = first_tick

    assert max(len(encode(frame)) for frame in frames) <= MAX_MESSAGE_BYTES


def test_the_caps_of_two_jobs_for_each_msb_fit_one_message(first_tick):
    given, _, outputs = first_tick
    (command,) = (each for each in outputs if isinstance(each, CapCommand))

    assert len(command.jobs) > 2 * given.site.domains
    assert len(encode(command)) <= MAX_MESSAGE_BYTES


def test_a_dead_plane_and_all_the_links_that_may_be_held_out_fit_one_message(first_tick):
    given, _, outputs = first_tick
    command = next(each for each in outputs if isinstance(each, RerouteCommand))
    network = given.site.networks[command.network]
    links = network.nics + int(given.settings.fabric.max_held_out * network.links)
    worst = msgspec.structs.replace(command, denied=np.arange(links, dtype=np.int32))

    assert len(encode(worst)) <= MAX_MESSAGE_BYTES
