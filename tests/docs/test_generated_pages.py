"""The references that are written from the code. UPDATE_DOCS=1 rewrites them."""

import inspect
import re
from enum import Enum
from typing import Literal, get_args, get_origin

import pytest

import wattkeep
from tests.docs.interface import arguments, commands, keys, meanings, options, schema_in, types_in
from tests.docs.manual import GENERATED, assert_generated, text_of
from wattkeep.schema.deployment.file import DeploymentFile

SETTINGS = f"""\
# Settings

`--set dimmer.trigger=0.95` overrides one setting, and `null` unsets it. A deployment file or a
scenario takes them under `settings`, by section. Durations and powers take units, like `90s` or
`1.1kW`. {GENERATED}
"""
COMMAND_LINE = f"""\
# Command line

After `make demo` the program is `.venv/bin/wattkeep`, and `. .venv/bin/activate` puts it on the
path. Every command takes `-h` or `--help`, and `wattkeep --version` prints the version. Quantities
take units, like `440kW` or `10m`. With `--json`, stdout has one JSON object and nothing else.

| exit | means |
|---|---|
| 0 | It ran. |
| 1 | It could not finish, or a check failed. |
| 2 | Bad input or usage. The message names the place and the remedy. |

{GENERATED}
"""
DEPLOYMENT_FILE = f"""\
# Deployment file

Every key of the YAML file that `--config` names; [Kafka](../guides/deploy.md#the-deployment-file)
shows one. An unknown key is an error, and a "required" one is needed only where its section or
entry is given. Keys that end in `_s` take a duration, like `90s` or `1d`. `[]` marks a list's
entries.

{GENERATED}

| key | holds |
|---|---|
| `version` | 1 |
| `site` | a built-in [site](../guides/describe-a-site.md), or a file |
| `scenario` | a built-in [scenario](../guides/simulate.md), or a file |
| `settings` | [settings](settings.md), by section |
"""
EXPLAINED_IN = {
    "kafka": ["guides/deploy.md#running-on-kafka", "guides/secure.md"],
    "influxdb": ["reference/stored-formats.md#influxdb"],
    "receivers": ["guides/operate.md#alerts"],
    "paging": ["guides/operate.md#alerts"],
    "signing": [
        "reference/stored-formats.md#signed-commands",
        "guides/operate.md#orders-to-a-running-deployment",
    ],
    "gateway": ["guides/collect.md", "guides/poll.md", "guides/fabric.md#counters"],
    "openadr": ["guides/grid-events.md#openadr"],
    "agent": [
        "guides/enforce.md#the-host-agent",
        "guides/schedulers.md#the-job-agent",
        "guides/fabric.md",
    ],
    "run": ["guides/run.md"],
}
KEYS = keys(DeploymentFile)


def shown(default):
    if default is None or isinstance(default, bool):
        return {None: "unset", True: "true", False: "false"}[default]
    if isinstance(default, tuple | dict):
        return ", ".join(f"`{each}`" for each in default) or "none"
    return f"{default:g}" if isinstance(default, float) else str(default)


def row(*cells):
    return "| " + " | ".join(" ".join(each.split()).replace("|", r"\|") for each in cells) + " |"


def test_the_settings_page_is_what_the_code_says():
    lines = [SETTINGS]
    for section, values in wattkeep.Settings():
        lines += [f"## {section}\n", "| setting | default | meaning |", "|---|---|---|"]
        for name, field in type(values).model_fields.items():
            meaning = field.description or meanings(type(values))[name]
            lines.append(row(f"`{section}.{name}`", shown(field.default), meaning))
        lines.append("")

    assert_generated("reference/settings.md", lines)


def prose(text):
    """Help as Markdown, in which a bare `*` or `<` would be markup."""
    pieces = text.split("`")
    pieces[::2] = [re.sub(r"([*<])", r"\\\1", each) for each in pieces[::2]]
    return "`".join(pieces)


def placeholder(argument):
    name = (argument.metavar or argument.name.upper()).rstrip(".") + "..." * (argument.nargs == -1)
    return name if argument.required or name.startswith("[") else f"[{name}]"


def flag_row(option):
    default, value = option.default, option.metavar
    if isinstance(default, Enum):
        value = "|".join(each.value for each in type(default))
    value = "" if option.is_flag else f" {value or 'VALUE'}"
    names = ", ".join(f"`{name}{value}`" for name in (*option.opts, *option.secondary_opts))
    given = "" if default is None or default is False or default == "" else shown(default)
    return row(names, "required" if option.required else given, prose(option.help))


def test_the_command_line_page_is_what_the_help_says():
    lines, sections = [COMMAND_LINE, "| command | job |", "|---|---|"], [""]
    for name, command in commands().items():
        text, _, examples = inspect.cleandoc(command.help).partition("Example:")
        job = prose(re.split(r"(?<=\.)\s", text)[0])
        lines.append(row(f"[`{name}`](#{name.replace(' ', '-')})", job))
        usage = " ".join(["wattkeep", name, *map(placeholder, arguments(command)), "[FLAGS]"])
        sections += [f"## {name}\n", f"`{usage}`\n", f"{prose(text.strip())}\n"]
        sections += [f"```sh\n{' '.join(examples.split())}\n```\n"]
        sections += ["| argument or flag | default | meaning |", "|---|---|---|"]
        sections += [row(f"`{placeholder(a)}`", "", prose(a.help)) for a in arguments(command)]
        sections += [*(flag_row(each) for each in options(command) if not each.hidden), ""]

    assert_generated("reference/cli.md", [*lines, *sections])


def key_row(name):
    field, parts = KEYS[name], name.split(".")
    parents = [KEYS[".".join(parts[: i + 1])] for i in range(len(parts) - 1)]
    marks = ["[]" * (get_origin(each.annotation) is tuple) for each in parents]
    dotted = ".".join(part + mark for part, mark in zip(parts, [*marks, ""], strict=True))
    choices = []
    for kind in types_in(field.annotation):
        if get_origin(kind) is Literal:
            choices += get_args(kind)
        elif isinstance(kind, type) and issubclass(kind, Enum):
            choices += kind
    note = f"Takes {shown(tuple(choices))}. " * bool(choices) + (field.description or "")
    if field.is_required():
        return row(f"`{dotted}`", "required", note)
    default = field.get_default(call_default_factory=True)
    return row(f"`{dotted}`", f"`{default}`" if isinstance(default, str) else shown(default), note)


def leaves(section):
    names = (name for name in KEYS if name.startswith(f"{section}."))
    return [name for name in names if not schema_in(KEYS[name])]


def test_the_deployment_file_page_is_what_the_code_says():
    lines = [DEPLOYMENT_FILE]
    for section, pages in EXPLAINED_IN.items():
        titles = [text_of(page).partition("\n")[0].lstrip("# ") for page in pages]
        links = " and ".join(f"[{t}](../{page})" for t, page in zip(titles, pages, strict=True))
        lines += [f"## {section}\n", f"See {links}.\n", "| key | default | note |", "|---|---|---|"]
        lines += [*map(key_row, leaves(section)), ""]

    assert [key for key in DeploymentFile.model_fields if f"`{key}" not in "".join(lines)] == []
    assert_generated("reference/deployment-file.md", lines)


@pytest.mark.parametrize("section", EXPLAINED_IN)
def test_every_key_of_the_deployment_file_is_explained_on_its_page(section):
    text = "".join(text_of(page) for page in EXPLAINED_IN[section])
    words = set(re.findall(r"\w+", text))

    assert [name for name in leaves(section) if name.rpartition(".")[2] not in words] == []
