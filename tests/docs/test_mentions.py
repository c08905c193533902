"""Whatever a page mentions exists: links, commands, flags, settings, keys and source files."""

import re
import shlex
from itertools import takewhile

import pytest

from tests.docs.interface import WATTKEEP, arguments, keys, options
from tests.docs.manual import FENCE, PAGES, README, anchor, blocks_in
from tests.docs.terminal import SOURCE_ROOTS
from tests.support.outside import ROOT
from wattkeep.model.errors import InputError
from wattkeep.schema.deployment.file import DeploymentFile
from wattkeep.schema.settings import Settings
from wattkeep.store.layout import DATABASE

KEYS = {*keys(Settings), *keys(DeploymentFile), DATABASE}
SECTIONS = {name.partition(".")[0] for name in KEYS if "." in name}
# These look like settings, and are keys of `check --json` and of the site file.
NOT_KEYS = {
    "deploy.md": re.compile(r"kafka\.(?!partitions|retention|replication|snapshot|prefix).*"),
    "stored-formats.md": re.compile(r"fabric\..*"),
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCE.sub("", page.read_text())


def spans(page):
    return [" ".join(each.split()) for each in re.findall(r"`([^`]+)`", prose(page))]


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", prose(page))
    return set(map(anchor, titles))


def shell_lines(page):
    scripts = [each.code for each in blocks_in(page.read_text()) if each.language == "sh"]
    indented = re.findall(r"(?m)^    (\S.*)", prose(page))
    return [*"".join(scripts).replace("\\\n", " ").splitlines(), *indented, *spans(page)]


def calls(line):
    """The words after each `wattkeep` that stands where a program does."""
    for rest in re.findall(r"(?:^|\| |/bin/|exec \S+ |--rm )\s*wattkeep (?=(.*))", line):
        words = shlex.split(rest, comments=True)
        yield list(takewhile(lambda word: word not in ("|", "&", "&&", ">"), words))


def mistake(words):
    """Why a call would be refused, if it would. One that stops short, as prose does, is fine."""
    command, words = WATTKEEP, list(words)
    while hasattr(command, "commands") and words and not words[0].startswith("-"):
        if (command := command.commands.get(words.pop(0))) is None:
            return "no such command"
    flags = {name: each for each in options(command) for name in each.opts + each.secondary_opts}
    given = 0
    while words:
        word = words.pop(0)
        if word in ("-h", "--help", "[FLAGS]"):
            continue
        if word == "-" or not word.startswith("-"):
            given += 1
        elif word not in flags:
            return f"no flag {word}"
        elif not flags[word].is_flag and words:
            value = words.pop(0)
            try:
                Settings().with_overrides([value] if word == "--set" else [])
            except InputError as error:
                return str(error)
    counts = [each.nargs for each in arguments(command)]
    return "too many arguments" if -1 not in counts and given > len(counts) else None


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        file, _, heading = link.partition("#")
        target = page.parent / file if file else page
        if not target.exists() or (heading and heading not in anchors(target)):
            broken.append(link)

    assert broken == []


def test_the_readme_lists_every_page():
    manual = README.read_text().partition("## Manual")[2]

    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in manual] == []


@each_page
def test_every_command_line_would_be_taken(page):
    found = [words for line in shell_lines(page) for words in calls(line)]

    assert {shlex.join(words): mistake(words) for words in found if mistake(words)} == {}


@pytest.mark.parametrize(
    "line",
    [
        "wattkeep thaw",
        "wattkeep plan everything",
        "cat log | wattkeep replay - --limits 5kW",
        ".venv/bin/wattkeep simulate demo --set dimmer.triger=0.9",
        "wattkeep worker deployment.yaml &",
    ],
)
def test_a_command_line_that_would_be_refused_is_noticed(line):
    (words,) = calls(line)

    assert mistake(words)


@each_page
def test_every_setting_and_key_exists(page):
    dotted = (re.fullmatch(r"([a-z_]+(?:\.[a-z_]+)+)(?:[=:].*)?", each) for each in spans(page))
    names = [each[1] for each in dotted if each and each[1].partition(".")[0] in SECTIONS]
    other = NOT_KEYS.get(page.name)

    assert [n for n in names if n not in KEYS and not (other and other.fullmatch(n))] == []


@each_page
def test_every_source_file_and_benchmark_exists(page):
    text = page.read_text()
    folders = "|".join([*SOURCE_ROOTS, "tests", "benchmarks", "docker", "docs"])
    paths = re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/.-]*[\w/]", text)
    modules = [name.replace(".", "/") for name in re.findall(r"-m (benchmarks[\w.]+)", text)]
    # The contributors' page has the reader make files, and opens each with its path.
    made = re.findall(r"(?m)^ *# (\S+\.py)$", text)

    assert [path for path in paths if path not in made and not (ROOT / path).exists()] == []
    assert [name for name in modules if not any(ROOT.glob(f"{name}*"))] == []
