import json
import signal

import pytest

from tests.support.runs import T0
from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.store.reading import open_run
from wattkeep_cli.embedded_run import run_and_report
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.simulator import Simulator
from wattkeep_sinks.kept_run import RunInput


def run(out, at_tenth_tick=lambda: None):
    site, settings = load_site("row"), Settings()

    class Disturbed(Simulator):
        async def ticks(self):
            async for given in super().ticks():
                if given.tick == T0 + 9:
                    at_tenth_tick()
                yield given

    source = Disturbed(site, load_scenario("steady"), settings, start=T0, duration_s=20)
    given = {"input": {"devices": 7}}
    run_and_report(
        RunInput(site, settings, source, Origin.SIMULATED, "steady", lambda: given),
        progress=lambda: None,
        deployment=None,
        speed=None,
        notify=False,
        out=out,
        as_json=True,
    )


def test_stdout_the_file_and_the_database_hold_one_summary(tmp_path, capsys):
    run(out := tmp_path / "run")
    summary = json.loads(capsys.readouterr().out)
    assert summary == json.loads((out / "summary.json").read_text()) == open_run(out).summary
    assert (summary["run"], summary["input"]) == (str(out), {"devices": 7})
    assert (summary["timing"]["simulated_s"], summary["interrupted"]) == (20, False)
    assert {file.name for file in out.iterdir()} == {"report.html", "run.db", "summary.json"}
    assert open_run(out).platform == load_site("row").platform


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_with_what_it_has(tmp_path, number):
    before = signal.getsignal(number)
    run(tmp_path, lambda: signal.raise_signal(number))
    kept = open_run(tmp_path)
    assert kept.summary["interrupted"]
    assert len(kept.table("power", device="site")) == 10
    assert (tmp_path / "report.html").is_file()
    assert signal.getsignal(number) == before


def test_a_second_signal_abandons_the_run(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "run", lambda: [signal.raise_signal(signal.SIGINT) for _ in range(2)])
    assert list(tmp_path.iterdir()) == []


def test_bad_input_in_mid_run_leaves_nothing(tmp_path, capsys):
    def fail():
        raise InputError("trace.csv:10: bad")

    with pytest.raises(InputError, match=r"trace\.csv:10"):
        run(tmp_path / "run", fail)
    assert list(tmp_path.iterdir()) == []
    assert capsys.readouterr().out == ""
