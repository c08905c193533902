import pytest

from tests.support.agents import command, seats
from tests.support.keys import Pair, trusting
from tests.support.messages import reroute_command
from wattkeep.agent.command_filter import Admitted, CommandFilter
from wattkeep.model.messages.frames import Origin
from wattkeep.wire.codec import encode

NOW = 1_800_000_000
WORKER = Pair()
SOUND = encode(command(NOW, {"a": 500}))


@pytest.fixture
def screen():
    return CommandFilter(trusting(WORKER))


def signed(screen, message, wall=NOW):
    payload = encode(message)
    return screen.check(payload, WORKER.signer.sign(payload), wall)


@pytest.mark.parametrize(
    ("payload", "headers", "reason"),
    [
        (SOUND, {}, "unsigned"),
        (SOUND, Pair().signer.sign(SOUND), "forged"),
        (encode(command(NOW, {"a": 700})), WORKER.signer.sign(SOUND), "forged"),
        (b"never decoded", WORKER.signer.sign(SOUND), "forged"),
        (b"WK", WORKER.signer.sign(b"WK"), "malformed"),
    ],
    ids=["unsigned", "another key", "altered", "noise", "signed noise"],
)
def test_what_the_worker_did_not_say_is_refused(screen, payload, headers, reason):
    assert screen.check(payload, headers, NOW).reason == reason


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (command(NOW + 1, {"a": 1}, origin=Origin.SIMULATED), "simulated"),
        (command(NOW + 1, {"a": 1}, origin=Origin.REPLAYED), "replayed"),
        (command(NOW - 20, {"a": 1}), "expired"),
        (seats(NOW - 20, {"a": ()}), "expired"),
        (command(NOW + 6, {"a": 1}), "future"),
    ],
)
def test_what_is_not_live_and_current_is_refused_and_blocks_nothing(screen, message, reason):
    assert signed(screen, message).reason == reason
    assert isinstance(signed(screen, command(NOW, {"a": 500})), Admitted)


def test_a_command_sent_again_is_refused_but_a_rival_of_the_same_tick_is_heard(screen):
    assert isinstance(signed(screen, command(NOW, {"a": 500})), Admitted)
    assert signed(screen, command(NOW, {"a": 500})).reason == "repeated"
    assert signed(screen, command(NOW - 1, {"a": 700})).reason == "repeated"
    assert isinstance(signed(screen, command(NOW, {"a": 400})), Admitted)
    assert isinstance(signed(screen, seats(NOW - 3, {"a": ()})), Admitted)


@pytest.mark.parametrize(("wall", "left_s"), [(NOW + 2.5, 17.5), (NOW - 4, 20)])
def test_a_slow_clock_cannot_lengthen_a_lease(screen, wall, left_s):
    assert signed(screen, command(NOW, {"a": 500}), wall).left_s == left_s


def test_a_reroute_is_passed_over(screen):
    assert signed(screen, reroute_command([1], NOW)) is None
