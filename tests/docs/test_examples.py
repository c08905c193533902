"""The examples in the manual's pages load and run."""

import re
import subprocess
import sys

import pytest
import yaml

import wattkeep
from tests.docs.manual import PAGES, blocks, blocks_in
from wattkeep.schema.deployment.file import DeploymentFile
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.grid_profile import load_profile
from wattkeep_generators.scenario import load_scenario


@pytest.mark.parametrize(
    ("page", "load"),
    [
        ("guides/describe-a-site.md#sites", wattkeep.load_site),
        ("guides/simulate.md#simulator", load_scenario),
        ("concepts/grid.md#grid-compliance", load_profile),
    ],
)
def test_the_example_files_load(tmp_path, page, load):
    examples = blocks(page, "yaml")
    assert examples
    for example in examples:
        (tmp_path / "example.yaml").write_text(example)
        assert f"name: {load(tmp_path / 'example.yaml').name}\n" in example


def test_every_example_of_a_deployment_file_loads(tmp_path):
    found = [block for page in PAGES for block in blocks_in(page.read_text())]
    files = {each.code: yaml.safe_load(each.code) for each in found if each.language == "yaml"}
    sections = DeploymentFile.model_fields.keys() - {"version", "site", "settings"}
    examples = [
        code for code, keys in files.items() if sections & set(keys) or set(keys) == {"settings"}
    ]

    assert len(examples) > 10
    for example in examples:
        (tmp_path / "example.yaml").write_text(example)
        load_deployment(tmp_path / "example.yaml")


def test_the_python_example_runs(tmp_path):
    example, _ = blocks("reference/python.md", "python")

    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True)

    assert b"is capped at 604 W for total" in done.stdout, done.stderr


def test_a_users_own_plant_is_held_under_the_trigger_and_then_falls_back(capsys):
    _, example = blocks("reference/python.md", "python")

    exec(example, {})

    loads = [float(each) for each in re.findall(r"([\d.]+)%", capsys.readouterr().out)]
    assert loads[0] > 110
    assert 96.5 < loads[1] <= 97
    assert 90 < loads[-1] < loads[1]


def test_the_gradient_example_runs(capsys):
    exec(*blocks("guides/plan.md#gradient-traffic", "python"), {})
    assert "bytes; [7.5e+08 7.5e+08 0.0e+00]" in capsys.readouterr().out
