"""Every rule and severity that the source can raise, read from its `Condition(...)` calls."""

import ast
import inspect
from collections import defaultdict
from itertools import product

from tests.outside import ROOT
from wattkeep.core.grid.episode import Episode
from wattkeep.core.power.sensor_faults import _CAUSES
from wattkeep.ingest.live.agents import _KINDS
from wattkeep.model.conditions import Condition, Severity

SOURCE_ROOTS = ("pipeline", "generators", "sinks", "cli")


def severities_in(node):
    named = (each for each in ast.walk(node) if isinstance(each, ast.Attribute))
    return {Severity[each.attr] for each in named if ast.unparse(each.value) == "Severity"}


def is_spelt_out(severity):
    if isinstance(severity, ast.IfExp):
        return is_spelt_out(severity.body) and is_spelt_out(severity.orelse)
    return isinstance(severity, ast.Attribute) and ast.unparse(severity.value) == "Severity"


OF_EPISODES = severities_in(ast.parse(inspect.getsource(Episode.severity).strip()))
# Calls whose rule or severity is worked out at run time, with all that each can come to.
WORKED_OUT = {
    ("agents.py", "f'agent-{problem}'", "kind.severity"): [
        (f"agent-{problem}", kind.severity) for problem, kind in _KINDS.items()
    ],
    ("sensor_faults.py", "rule", "Severity.WARNING"): list(product(_CAUSES, [Severity.WARNING])),
    # A site's own rules have their advice in its settings.
    ("thresholds.py", "name", "self._rules[name].severity"): [],
    ("watch.py", "'oscillation'", "swing.severity"): list(product(["oscillation"], OF_EPISODES)),
}


def raised_in(source, file):
    """Pairs of a rule and a severity. A call that cannot be read is a failure."""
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
            key = file, ast.unparse(rule), ast.unparse(severity)
            assert key in WORKED_OUT, f"add what {key} can raise to WORKED_OUT"
            yield from WORKED_OUT[key]


def raised_rules():
    raised = defaultdict(set)
    for path in (path for root in SOURCE_ROOTS for path in (ROOT / root).rglob("*.py")):
        for rule, severity in raised_in(path.read_text(), path.name):
            raised[rule].add(severity)
    return dict(raised)
