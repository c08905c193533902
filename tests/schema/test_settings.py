import pytest

from wattkeep.model.errors import InputError
from wattkeep.model.units import format_watts, parse_seconds, parse_watts
from wattkeep.schema.settings import Settings


def test_overrides_take_units_and_add_up():
    settings = Settings().with_overrides(["lease.lease_s=1m"])
    settings = settings.with_overrides(["dimmer.trigger=0.9", "dimmer.gpu_limit_w=1.1kW"])

    assert (settings.lease.lease_s, settings.dimmer.gpu_limit_w) == (60, 1100)
    assert settings.dimmer.target_share == pytest.approx(0.89)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("dimmer.triger=0.9", 'did you mean "dimmer.trigger"'),
        ("dimer.trigger=0.9", 'did you mean "dimmer"'),
        ("dimmer.trigger=97", "less than or equal to 1"),
        ("dimmer.trigger=nan", "finite"),
        ("dimmer.target=0.99", "at or under the trigger"),
        ("trigger", "write it like"),
    ],
)
def test_a_bad_override_is_refused_with_its_cause(override, message):
    with pytest.raises(InputError, match=message):
        Settings().with_overrides([override])


def test_quantities_keep_milliwatts_and_megawatts_apart():
    assert [parse_watts(text) for text in ("5mW", "5 MW", "440kw", 960)] == [5e-3, 5e6, 44e4, 960]
    assert [parse_seconds(text) for text in ("10m", "250ms", "1.5h")] == [600, 0.25, 5400]
    assert [format_watts(w) for w in (960, 435_412, 999_999)] == ["960 W", "435.4 kW", "1 MW"]
    for text in ("5mw", "-1W", "1e999", "W"):
        with pytest.raises(ValueError, match=text):
            parse_watts(text)
