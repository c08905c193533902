"""Watts and amps must bear each other out, on each line. The PDU has 240 V to neutral."""

from math import nan

import pytest

from tests.support.halls import site_of
from tests.support.pollers import SITE, figures
from wattkeep.ingest.sources.pollers.device_metrics import DeviceMetrics
from wattkeep.ingest.sources.pollers.points import Parts, points_of
from wattkeep.model.errors import DeviceError
from wattkeep.schema.device_profiles import OidReading


def passed_on(watts, amps, between_lines=False):
    power = OidReading(reads="power", oid="1.3.1.{line}" if len(watts) == 3 else "1.3.1.1")
    current = OidReading(reads="current", oid="1.3.2.{line}")
    values = dict(zip(points_of([power, current], (), Parts("pdu")), [*watts, *amps], strict=True))
    units = figures(DeviceMetrics(site_of(SITE).tree, between_lines).poll_of(values))
    return "".join(name[-1] for name in units)


@pytest.mark.parametrize(
    ("watts", "amps", "expected"),
    [
        ([7000, 7000, 7000], [30, 30, 30], "WAAA"),
        ([0], [0, 0, 0], "WAAA"),
        ([7000, 11_000, 7000], [30, 0, 30], "W"),
        ([20_000, 100, 100], [90, 90, 90], "AAA"),
        ([30_000], [12, 12, 12], "W"),
    ],
)
def test_the_lower_of_two_figures_that_cannot_both_be_right_is_left_out(watts, amps, expected):
    assert passed_on(watts, amps) == expected


def test_zero_watts_need_zero_amps_beside_them():
    with pytest.raises(DeviceError, match="no current to bear that out"):
        passed_on([0], [nan, nan, nan])


def test_a_load_between_two_lines_draws_on_both():
    assert passed_on([4000, 0, 0], [10, 10, 0], between_lines=True) == "WAAA"
    assert passed_on([4000, 0, 0], [10, 10, 10], between_lines=True) == "AAA"
