"""The manual is checked against the code. UPDATE_DOCS=1 rewrites the generated page."""

import os
import re
import subprocess
import sys

import pytest

import wattkeep
from tests.outside import ROOT
from wattkeep.model.deployment import KafkaConfig
from wattkeep.runtime.meters import Meters
from wattkeep.transport.topics import Topics
from wattkeep_generators.scenario import load_scenario

DOCS = ROOT / "docs"
PREFACE = """\
# Settings

`--set dimmer.trigger=0.95` overrides one setting, and `null` unsets it. A deployment file or a
scenario takes them under `settings`, by section. Durations and powers take units, like `90s` or
`1.1kW`. This page is generated from the code: `UPDATE_DOCS=1 make test` rewrites it.
"""


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def shown(default):
    if default is None or isinstance(default, bool):
        return {None: "unset", True: "true", False: "false"}[default]
    if default == ():
        return "none"
    return f"{default:g}" if isinstance(default, float) else str(default)


def test_the_settings_page_is_what_the_code_says():
    lines = [PREFACE]
    for section, values in wattkeep.Settings():
        lines += [f"## {section}\n", "| setting | default | meaning |", "|---|---|---|"]
        for name, field in type(values).model_fields.items():
            meaning = " ".join(field.description.split())
            lines.append(f"| `{section}.{name}` | {shown(field.default)} | {meaning} |")
        lines.append("")
    if os.environ.get("UPDATE_DOCS"):
        (DOCS / "settings.md").write_text("\n".join(lines))

    assert (DOCS / "settings.md").read_text() == "\n".join(lines)


@pytest.mark.parametrize(
    ("page", "load"), [("sites.md", wattkeep.load_site), ("simulator.md", load_scenario)]
)
def test_the_example_files_load(tmp_path, page, load):
    examples = blocks(page, "yaml")
    assert examples
    for example in examples:
        (tmp_path / "example.yaml").write_text(example)
        assert f"name: {load(tmp_path / 'example.yaml').name}\n" in example


def test_the_python_example_runs(tmp_path):
    (example,) = blocks("python.md", "python")

    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True)

    assert b"is capped at 604 W for total" in done.stdout, done.stderr


def test_every_public_name_exists_and_is_documented():
    page = (DOCS / "python.md").read_text()

    assert [name for name in wattkeep.__all__ if f"`{name}" not in page] == []
    assert all(getattr(wattkeep, name).__name__ == name for name in wattkeep.__all__)


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"

    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in DOCS.glob("*.md") if f"docs/{page.name}" not in readme] == []


def test_the_monitoring_page_lists_every_metric():
    listed = re.findall(r"^\| `(wattkeep_\w+)`", (DOCS / "monitoring.md").read_text(), re.MULTILINE)
    made = {each.name + "_total" * (each.type == "counter") for each in Meters().registry.collect()}
    assert set(listed) == {name for name in made if name.startswith("wattkeep_")}


def test_the_kafka_page_lists_every_topic():
    page, topics = (DOCS / "kafka.md").read_text(), Topics(KafkaConfig(), wattkeep.load_site("row"))
    listed = re.findall(r"^\| `<prefix>\.([\w-]+)`", page, re.MULTILINE)
    assert sorted(f"wattkeep.{name}" for name in listed) == sorted(t.name for t in topics.all)


def test_the_gradient_example_runs(capsys):
    exec(*blocks("gradients.md", "python"), {})
    assert "bytes; [7.5e+08 7.5e+08 0.0e+00]" in capsys.readouterr().out
