"""Lines, dead feeds and reserves, from readings as collectors send them."""

import pytest

from tests.support.halls import HALL, T0, VOLTS_TO_NEUTRAL, currents, gpus, replayed, site_of
from wattkeep import Alert, CapChange
from wattkeep.model.messages.results import PowerRows

HOSTS = """
version: 2
name: one-pdu
platform: h100
devices:
  - {name: pdu, level: pdu, rating: 60A, voltage: 415V, phases: 3}
  - {name: "n[1-2]", level: host, parent: pdu, gpus: 8, lines: L1}
  - {name: n3, level: host, parent: pdu, gpus: 8, lines: L2}
jobs:
  - {name: on-l1, racks: [n1, n2], priority: 50}
  - {name: on-l2, racks: [n3], priority: 1}
"""


def first_caps(outputs):
    return {each.job: each for each in reversed(outputs) if isinstance(each, CapChange)}


def alerts(outputs, *rules):
    found = (each for each in outputs if isinstance(each, Alert) and each.end is None)
    return [each for each in found if each.rule in rules]


def hosts_at(t, power_w=500):
    return [line for host in ("n1", "n2", "n3") for line in gpus(host, power_w + t % 2)]


@pytest.mark.parametrize(
    "readings",
    [
        lambda t: currents("pdu", 62.5 + t % 2 / 10, 31.3, 0),
        lambda t: [
            f"meter,device=pdu,phase={line} power_w={w + t % 2}"
            for line, w in zip("ABC", (15e3, 7.5e3, 0), strict=True)
        ],
        lambda t: [f"meter,device=pdu power_w={22.5e3 + t % 2}"],
    ],
    ids=["amps", "watts of each line", "wiring alone"],
)
def test_only_the_job_on_the_full_line_is_cut_and_the_alert_names_a_host(tmp_path, readings):
    outputs = replayed(tmp_path, site_of(HOSTS), 45, lambda t: [*readings(t), *hosts_at(t)])

    (cut,) = first_caps(outputs).values()
    limit_w = 60 * VOLTS_TO_NEUTRAL
    assert (cut.job, cut.device, cut.limit_w) == ("on-l1", "pdu/L1", round(limit_w))
    assert cut.reading_w == pytest.approx(15e3, rel=0.01)
    (alert,) = alerts(outputs, "phase-imbalance")
    assert alert.summary.endswith(("Move n1 from L1 to L3.", "Move n2 from L1 to L3."))
    assert any("pdu/L1" in each.device for each in outputs if isinstance(each, PowerRows))


def test_a_host_whose_wiring_is_not_given_is_on_every_line(tmp_path):
    site = site_of(HOSTS.replace(", lines: L2", ""))

    outputs = replayed(tmp_path, site, 9, lambda t: [*currents("pdu", 62.5, 31.3, 0), *hosts_at(t)])

    assert first_caps(outputs)["on-l2"].device == "pdu/L1"


def test_with_neither_wiring_nor_currents_each_line_carries_all(tmp_path):
    site = site_of(HOSTS.replace(", lines: L2", "").replace(", lines: L1", ""))

    outputs = replayed(
        tmp_path, site, 15, lambda t: ["meter,device=pdu power_w=22500", *hosts_at(t)]
    )

    cut = first_caps(outputs)["on-l2"]
    assert (cut.cause, cut.reading_w) == ("blind", 22_500)
    assert len(alerts(outputs, "lines-unmeasured")) == 1


def pdus(a_amps, b_amps, t):
    """None is silence."""
    both = zip(("r1-a", "r1-b"), (a_amps, b_amps), strict=True)
    return [
        line for n, a in both if a is not None for line in currents(n, *[a * (1 + t % 3 / 999)] * 3)
    ]


@pytest.mark.parametrize("with_gpus", [True, False])
@pytest.mark.parametrize("dead_amps", [0, None])
def test_a_dead_feed_is_named_once_whether_it_reads_zero_or_nothing(tmp_path, dead_amps, with_gpus):
    def lines_at(t):
        hosts = [line for n in range(1, 5) for line in gpus(f"gpu0{n}", 450 + t % 2)]
        return [*pdus(*((dead_amps, 40) if 20 <= t < 60 else (20, 20)), t), *hosts * with_gpus]

    outputs = replayed(tmp_path, site_of(HALL), 90, lines_at)

    (alert,) = alerts(outputs, "feed-lost")
    assert (alert.subject, 20 < alert.start - T0 < 40) == ("r1-a", True)
    assert any(isinstance(e, Alert) and e.id == alert.id and e.end for e in outputs)
    assert not [each for each in alerts(outputs, "sensor-missing") if each.subject == "r1-a"]
    assert not alerts(outputs, "sensor-contradicted", "sensor-frozen")
    assert not first_caps(outputs)


@pytest.mark.parametrize("broken_amps", [0, None])
def test_a_broken_meter_is_no_dead_feed_since_no_load_has_moved(tmp_path, broken_amps):
    def lines_at(t):
        hosts = [line for n in range(1, 5) for line in gpus(f"gpu0{n}", 450 + t % 2)]
        return [*pdus(broken_amps if t >= 20 else 20, 20, t), *hosts]

    outputs = replayed(tmp_path, site_of(HALL), 60, lines_at)

    assert not alerts(outputs, "feed-lost")
    faults = alerts(outputs, "sensor-missing", "sensor-contradicted", "sensor-frozen")
    assert "r1-a" in [each.subject for each in faults]


@pytest.mark.parametrize(("mode", "causes"), [("shed", []), ("reserve", ["reserve"])])
def test_a_reserve_cuts_what_one_feed_could_not_carry(tmp_path, mode, causes):
    def lines_at(t):
        return [*pdus(25, 25, t), *(line for n in range(1, 5) for line in gpus(f"gpu0{n}", 685))]

    outputs = replayed(tmp_path, site_of(HALL.replace("shed", mode)), 30, lines_at)

    assert [each.cause for each in first_caps(outputs).values()] == causes
