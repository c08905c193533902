"""Every rule and severity that the source can raise, read from its `Condition(...)` calls."""

import ast
from collections import defaultdict
from itertools import product

from tests.support.outside import ROOT
from wattkeep.core.power.sensing.sensor_faults import _CAUSES
from wattkeep.ingest.sources.live.agents import _KINDS
from wattkeep.model.messages.conditions import Condition, Severity

SOURCE_ROOTS = ("pipeline", "generators", "sinks", "cli")


def severities_in(node):
    named = (each for each in ast.walk(node) if isinstance(each, ast.Attribute))
    return {Severity[each.attr] for each in named if ast.unparse(each.value) == "Severity"}


def is_spelt_out(severity):
    if isinstance(severity, ast.IfExp):
        return is_spelt_out(severity.body) and is_spelt_out(severity.orelse)
    return isinstance(severity, ast.Attribute) and ast.unparse(severity.value) == "Severity"


# These calls work out their rule or severity at run time. One is for a site's own thresholds.
WORKED_OUT_CALLS = 4
WORKED_OUT = [
    *((f"agent-{problem}", kind.severity) for problem, kind in _KINDS.items()),
    *product(_CAUSES, [Severity.WARNING]),
    *product(["oscillation"], [Severity.INFO, Severity.WARNING, Severity.CRITICAL]),
]


def raised_in(source):
    """Pairs of a rule and a severity, with None for each call that works either out."""
    module = ast.parse(source)
    constants = {
        ast.unparse(each.targets[0]): each.value
        for each in module.body
        if isinstance(each, ast.Assign)
    }
    for call in (each for each in ast.walk(module) if isinstance(each, ast.Call)):
        if ast.unparse(call.func).rpartition(".")[2] != "Condition":
            continue
        if ast.unparse(call.func).startswith(("asyncio.", "threading.")):
            continue
        given = dict(zip(Condition.__struct_fields__, call.args, strict=False))
        given |= {each.arg: each.value for each in call.keywords}
        rule, severity = (
            constants.get(ast.unparse(given[name]), given[name]) for name in ("rule", "severity")
        )
        if isinstance(rule, ast.Constant) and is_spelt_out(severity):
            yield from product([rule.value], severities_in(severity))
        else:
            yield None


def raised_rules():
    raised = defaultdict(set)
    paths = [path for root in SOURCE_ROOTS for path in (ROOT / root).rglob("*.py")]
    found = [pair for path in paths for pair in raised_in(path.read_text())]
    assert found.count(None) == WORKED_OUT_CALLS, "add what the new call can raise to WORKED_OUT"
    for rule, severity in filter(None, [*found, *WORKED_OUT]):
        raised[rule].add(severity)
    return dict(raised)
