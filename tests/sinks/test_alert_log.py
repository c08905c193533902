import logging

from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.results import Alert
from wattkeep_sinks.alert_log import alert_log


def alerts(rule, severity, count, end=None):
    return [
        Alert(9, f"{rule}{i}", rule, f"d{i}", severity, f"About\nd{i}.", 5, end)
        for i in range(count)
    ]


def test_a_cause_comes_first_and_its_many_mild_effects_share_a_line():
    moment = alerts("capping", Severity.INFO, 45) + alerts("power-lost", Severity.CRITICAL, 1)

    assert list(alert_log(moment)) == [
        (logging.CRITICAL, "power-lost d0: About d0."),
        (logging.INFO, "capping d0, d1, d2 and 42 more: First: About d0."),
    ]


def test_grave_alerts_and_their_ends_have_a_line_each():
    moment = alerts("overload", Severity.WARNING, 5) + alerts("no-data", Severity.CRITICAL, 5, 9)

    assert [line for _, line in alert_log(moment)] == [
        *(f"overload d{i}: About d{i}." for i in range(5)),
        *(f"Resolved: no-data d{i}" for i in range(5)),
    ]
