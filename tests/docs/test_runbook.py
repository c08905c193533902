"""The runbook is checked against the code. UPDATE_DOCS=1 rewrites the page."""

import os
import re
from itertools import groupby

import pytest
from typer.main import get_command

from tests.support.outside import ROOT
from tests.support.raised_rules import raised_in, raised_rules
from wattkeep.schema.alert_rules import RULES
from wattkeep.schema.deployment.file import DeploymentFile
from wattkeep.schema.documents import _schema_in
from wattkeep.schema.settings import Settings
from wattkeep_cli.main import app

PAGE = ROOT / "docs" / "reference/runbook.md"
PREFACE = """\
# Runbook

One entry for each alert, under the name in its `rule`. An alert's own summary gives the names and
figures. It resolves by itself once its cause has been gone for `alerts.resolve_s`.

wattkeep *commands* caps, and they take effect only on hosts whose [agent](../guides/enforce.md)
enforces them. Floors and reroutes are [published](stored-formats.md), and need your own tooling.
The entries assume that `dimmer.worst_case` is on. Names with dots are [settings](settings.md) or
keys of the [deployment file](deployment-file.md), and `wattkeep control` takes that file as
`--config`.

This page is generated from the code: `UPDATE_DOCS=1 make test` rewrites it.
"""
OF_OTHER_PROGRAMS = {
    'interval = "1s"',
    'flush_interval = "1s"',
    "--collect-interval 1000",
    "nvidia-smi",
}


def is_key(name, schema):
    for part in name.split("."):
        if schema is None or part not in schema.model_fields:
            return False
        schema = _schema_in(schema.model_fields[part].annotation)
    return True


def is_command(line):
    command, words = get_command(app), line.split()[1:]
    while hasattr(command, "commands"):
        if not words or (command := command.commands.get(words.pop(0))) is None:
            return False
    flags = {flag for parameter in command.params for flag in parameter.opts}
    return all(word in flags or word.isupper() for word in words)


def exists(name):
    if name.startswith("wattkeep "):
        return is_command(name)
    if name in RULES or name in OF_OTHER_PROGRAMS:
        return True
    return is_key(name, Settings) or is_key(name, DeploymentFile)


def unknown_names(text):
    """Also what looks like a setting or a flag outside backticks, where it would go unchecked."""
    pieces = text.split("`")
    bare = re.findall(r"[a-z_]+\.[a-z_]+|--[a-z]+", " ".join(pieces[::2]))
    return [name for name in pieces[1::2] if not exists(name)] + bare


def test_the_entries_are_exactly_the_rules_and_severities_that_the_code_raises():
    assert {name: set(rule.severities) for name, rule in RULES.items()} == raised_rules()


def test_a_condition_is_found_however_it_is_written():
    source = """
RULE = "b"
Condition("a", name, Severity.INFO, summary)
conditions.Condition(RULE, name, summary=text, severity=Severity.INFO if x else Severity.CRITICAL)
"""
    found = sorted(raised_in(source))

    assert found == [("a", "info"), ("b", "critical"), ("b", "info")]


@pytest.mark.parametrize(
    "arguments",
    [
        "rule, name, Severity.INFO, text",
        "'a', name, severity, text",
        "'a', name, Severity.INFO if x else severity, text",
    ],
)
def test_a_condition_that_cannot_be_read_is_not_passed_over(arguments):
    assert list(raised_in(f"Condition({arguments})")) == [None]


@pytest.mark.parametrize("name", RULES)
def test_an_entry_names_only_settings_commands_and_rules_that_exist(name):
    rule = RULES[name]

    assert unknown_names(" ".join([rule.subject, rule.meaning, rule.did, rule.next])) == []


@pytest.mark.parametrize(
    "name",
    [
        "dimmer.triger",
        "dimmer.trigger.share",
        "gateway.jobs.refresh",
        "wattkeep thaw",
        "wattkeep site",
        "wattkeep site export",
        "wattkeep check --live-wire",
        "wattkeep check everything",
        "no-date",
    ],
)
def test_a_name_that_does_not_exist_is_noticed(name):
    assert unknown_names(f"Try `{name}`, then `wattkeep site import FILE`.") == [name]


def test_a_setting_outside_backticks_is_noticed():
    assert unknown_names("Lower dimmer.trigger. Then wait.") == ["dimmer.trigger"]


def test_what_a_page_quotes_is_one_or_two_whole_sentences():
    texts = [text for rule in RULES.values() for text in (rule.did, rule.next)]

    assert [text for text in texts if text.count(". ") > 1 or not text.endswith(".")] == []


def linked(text):
    return re.sub(
        r"`([a-z-]+)`", lambda at: f"[{at[0]}](#{at[1]})" if at[1] in RULES else at[0], text
    )


def test_the_runbook_is_what_the_rules_say():
    lines = [PREFACE, "| about | rules |", "|---|---|"]
    groups = [(group, dict(each)) for group, each in groupby(RULES.items(), lambda r: r[1].group)]
    assert len(dict(groups)) == len(groups), "put each rule beside the others of its group"
    for group, rules in groups:
        lines.append(f"| {group} | {linked(', '.join(f'`{name}`' for name in rules))} |")
    for group, rules in groups:
        lines.append(f"\n## {group}")
        for name, rule in rules.items():
            lines += [
                f"\n### {name}\n\n{linked(rule.meaning)}\n",
                f"- **Severity:** {', '.join(rule.severities)}",
                f"- **Subject:** {rule.subject}",
                f"- **What wattkeep does:** {linked(rule.did)}",
                f"- **What to do next:** {linked(rule.next)}",
            ]
    page = "\n".join([*lines, ""])
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(page)

    assert PAGE.read_text() == page
