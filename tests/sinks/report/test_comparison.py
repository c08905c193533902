import pytest

from wattkeep_sinks.views.report.comparison import verdict


def figures(trips=0, gain=None):
    return {"breaker_trips": trips, "runs_with_a_trip": min(trips, 1), "gain_over_static": gain}


@pytest.mark.parametrize(
    ("policies", "words", "tone"),
    [
        (
            {"dimmer": figures(2, 0.05)},
            "2 breakers tripped under Dimmer, in 1 of 3 runs",
            "critical",
        ),
        ({"dimmer": figures(0, 0.031), "none": figures(3)}, "3.1% more work", "good"),
        ({"dimmer": figures(0, -0.012)}, "1.2% less work", "warning"),
        ({"dimmer": figures(0, -0.0001)}, "the same work", "good"),
        ({"none": figures(1), "static": figures()}, "tripped under none", "critical"),
        ({"static": figures()}, "No breaker tripped", "good"),
    ],
)
def test_the_verdict_puts_trips_before_gains_and_owns_up_to_a_loss(policies, words, tone):
    said = verdict({"policies": policies, "runs": 3})

    assert words in said.text
    assert said.tone == tone
