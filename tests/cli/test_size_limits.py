"""Small inputs that stand for huge ones. Each is refused with its limit, or else read."""

import gzip

import pytest

from tests.support.outside import wattkeep, wattkeep_json

SITE = """\
name: x
platform: h100
devices:
  - {name: m, level: msb, rating: 9MW}
  - {name: r, level: rack, parent: m, hosts: "n[1-4]"}
"""


def nested(first, later):
    lines = [f"a{i + 1}: &a{i + 1} " + later % ",".join([f"*a{i}"] * 9) for i in range(11)]
    return "\n".join([f"a0: &a0 {first}", *lines]).encode()


def wide(columns):
    header = ",".join(["time", *(f"gpu{i}_w" for i in range(columns))])
    rows = [",".join([str(1_800_000_000 + t), *["100"] * columns]) for t in range(3)]
    return "\n".join([header, *rows]).encode()


def ranges():
    return "".join(["job,hosts\n", *(f"j{i},n{i}x[1-999999]\n" for i in range(200))]).encode()


CASES = {
    "merge.yaml": (["check"], lambda: nested("{k: v}", "{<<: [%s]}"), "values, the most"),
    "alias.yaml": (["check"], lambda: nested("[x, x, x]", "[%s]"), "values, the most"),
    "jobs.csv": (["check", "site.yaml", "--jobs"], ranges, "the most for so many jobs"),
    "wide.csv": (["replay"], lambda: wide(100_000), "more than 65,536 columns"),
    "commas.csv": (["replay"], lambda: b"," * 60_000_000, "longer than 4 MB"),
    "empty.csv.gz": (["replay"], lambda: gzip.compress(b"\n" * 16_000_000), "2 MB of empty lines"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_limit_is_named(tmp_path, name):
    command, make, limit = CASES[name]
    (tmp_path / "site.yaml").write_text(SITE)
    (tmp_path / name).write_bytes(make())

    done = wattkeep(*command, name, cwd=tmp_path)

    assert (done.returncode, limit in done.stderr) == (2, True), done.stderr


def test_a_table_wider_than_the_first_look_at_it_is_read_whole(tmp_path):
    (tmp_path / "wide.csv").write_bytes(wide(5000))

    found = wattkeep_json("replay", "wide.csv", cwd=tmp_path)

    assert (found["input"]["devices"], found["power"]["mean_w"]) == (5000, 500_000)
