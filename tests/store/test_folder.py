from pathlib import Path

import pytest

from tests.support.runs import make_run
from wattkeep.model.errors import InputError, RunError
from wattkeep.store.folder import new_run_folder
from wattkeep.store.reading import open_run


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def names(folder):
    return sorted(entry.name for entry in Path(folder).iterdir())


def build(out, title="made"):
    with new_run_folder(out and Path(out), title) as folder:
        make_run(folder.draft, [], title=title)
    return folder.path


@pytest.mark.parametrize("out", ["new", "deep/er/new", "."])
def test_a_new_or_empty_folder_gets_the_run_and_nothing_else(out):
    build(out)
    assert names(out) == ["run.db", "summary.json"]


def test_runs_that_start_together_get_their_own_folders():
    with new_run_folder(None, "../a b") as one, new_run_folder(None, "../a b") as two:
        assert not one.path.exists()
    three = build(None, "../a b")
    assert names("runs") == sorted([one.path.name, two.path.name, three.name])
    assert one.path.name.startswith("a-b-")


@pytest.mark.parametrize("file", ["thesis.txt", "run.db", "summary.json"])
def test_a_folder_of_the_users_files_is_refused_before_any_work(file):
    Path(file).write_text("mine")
    with pytest.raises(InputError, match="not empty"), new_run_folder(Path(), "made"):
        pytest.fail("work began")
    assert names(".") == [file]
    assert Path(file).read_text() == "mine"


@pytest.mark.parametrize(("out", "cause"), [("file", "not a folder"), ("file/x", "cannot write")])
def test_a_place_that_cannot_hold_a_run_is_named(out, cause):
    Path("file").touch()
    with pytest.raises(InputError, match=f"{out}: .*{cause}"):
        build(out)


def test_an_earlier_run_is_replaced_at_the_end_and_notes_beside_it_stay():
    build("out", "first")
    Path("out/notes.txt").write_text("mine")
    with new_run_folder(Path("out"), "second") as folder:
        make_run(folder.draft, [], title="second")
        assert open_run("out").title == "first"
    assert open_run("out").title == "second"
    assert names("out") == ["notes.txt", "run.db", "summary.json"]


@pytest.mark.parametrize("out", [None, Path("deep/er/new"), Path("earlier")])
def test_a_failure_leaves_everything_as_it_was(out):
    build("earlier", "first")
    before = sorted(Path().rglob("*"))
    with pytest.raises(KeyboardInterrupt), new_run_folder(out, "second") as folder:
        make_run(folder.draft, [], title="second")
        raise KeyboardInterrupt
    assert sorted(Path().rglob("*")) == before
    assert open_run("earlier").title == "first"


def test_files_that_appear_during_the_run_and_the_run_both_survive():
    with pytest.raises(RunError, match="it is in"), new_run_folder(Path("out"), "made") as folder:
        make_run(folder.draft, [])
        Path("out").mkdir()
        Path("out/summary.json").write_text("mine")
    assert Path("out/summary.json").read_text() == "mine"
    assert open_run(folder.draft).title == "made"


@pytest.mark.parametrize("is_there", [False, True])
def test_a_second_run_with_the_same_out_is_refused_until_the_first_has_ended(is_there):
    if is_there:
        build("out")
    with new_run_folder(Path("out"), "first") as folder:
        with pytest.raises(InputError, match="another run is writing there"):
            build("out", "second")
        make_run(folder.draft, [], title="first")
    build("out", "third")

    assert (names("."), names("out")) == (["out"], ["run.db", "summary.json"])
