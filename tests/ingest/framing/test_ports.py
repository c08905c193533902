import pytest

from tests.support.gateways import Lab
from wattkeep.model.messages.frames import Counter, PortState

PORT = "nic_port,port=r1/nic1/plane1"
LINK = 3


def counts(lab, tick):
    found = lab.nic[tick].counts
    rows = zip(found.link, found.counter, found.rise, strict=True) if found else ()
    return {(link, Counter(counter)): rise for link, counter, rise in rows}


def states(lab):
    return [
        (tick, *row)
        for tick, frame in lab.nic.items()
        if frame.states
        for row in zip(frame.states.link, frame.states.state, strict=True)
    ]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (900, 900, {}),
        (900, 907, {(LINK, Counter.ERRORS): 7}),
        (2**32 - 3, 4, {(LINK, Counter.ERRORS): 7}),
        (4_000_000_000, 10_000, {(LINK, Counter.RESETS): 1}),
        (900, 2, {(LINK, Counter.RESETS): 1}),
    ],
)
def test_a_total_becomes_a_rise_and_a_fall_never_a_spike(before, after, expected):
    lab = Lab().send(f"{PORT} errors={before}i").at(1).send(f"{PORT} errors={after}i").at(4)
    assert (counts(lab, 0), counts(lab, 1)) == ({}, expected)


def test_a_repeated_old_total_is_no_reset_and_a_late_one_is_not_lost():
    lab = Lab().send(f"{PORT} downs=3i").at(1).send(f"{PORT} downs=5i")
    lab.at(6).send(f"{PORT} downs=3i", dated=0).send(f"{PORT} downs=6i", dated=2).at(12)
    assert [found for tick in lab.nic if (found := counts(lab, tick))] == [
        {(LINK, Counter.DOWNS): 2},
        {(LINK, Counter.DOWNS): 1},
    ]


def test_an_infiniband_counter_at_its_maximum_is_saturated():
    lab = Lab(names={"mlx5_0/1": "nic0/plane1"})
    lab.send("infiniband,host=n2,device=mlx5_0,port=1 symbol_error=65535i,link_downed=0i").at(3)
    assert counts(lab, 0) == {(2 * 2 + 1, Counter.SATURATED): 1}


def test_states_are_sent_when_they_change_and_once_a_minute():
    lab = Lab().each_second(range(70), lambda s: [f"{PORT} up={s != 10}"])
    up, down = (LINK, PortState.UP), (LINK, PortState.DOWN)
    assert states(lab) == [(0, *up), (3, *up), (10, *down), (11, *up), (63, *up)]


def test_a_fall_that_is_over_within_a_tick_still_counts():
    lab = Lab().each_second([0, 0.3, 0.6], lambda s: [f"{PORT} up={s != 0.3}"]).at(3)
    assert counts(lab, 0) == {(LINK, Counter.DOWNS): 1}


def test_node_exporter_s_ports_are_read_and_its_other_interfaces_are_no_mistake():
    lab = Lab(names={"eth3": "nic1/plane1"})
    line = 'node_network_carrier_changes_total{{instance="n1:9100",device="{}"}} {}'.format
    lab.each_second([0, 1], lambda s: [line("eth3", 4 + s), line("lo", s)]).at(4)
    assert (counts(lab, 1), lab.reasons) == ({(LINK, Counter.TRANSITIONS): 1}, [])


def test_ethtool_s_link_is_the_carrier_and_interface_up_the_operator_s_wish():
    lab = Lab(names={"eth3": "nic1/plane1"})
    line = "ethtool,host=n1,interface=eth3 interface_up={}i,link={}i".format
    lab.each_second(range(3), lambda s: [line(*["11", "10", "00"][s])]).at(5)
    assert [state for *_, state in states(lab)][:3] == list(PortState)
