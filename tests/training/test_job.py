"""What a script holds: its marks, and that no fault of ours reaches it."""

import subprocess
import sys
from itertools import pairwise

import pytest

from tests.servers.programs import wait_for
from tests.training.marks import MarkRecorder
from wattkeep import InputError
from wattkeep.training import TrainingJob, attach
from wattkeep.training.filler import FillDevice, Filler


def job_on(device):
    job = TrainingJob(None, lambda: Filler(device, 2000, 60, 0.25))
    job.set_floor(400)
    return job


def run(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_importing_it_loads_only_the_standard_library():
    done = run(
        "import sys; before = set(sys.modules); import wattkeep.training\n"
        "print({m.partition('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )

    assert done.stdout == "{'wattkeep'}\n"


def test_without_pytorch_a_script_runs_on_after_one_warning():
    done = run(
        "import sys; sys.modules['torch'] = None; import wattkeep.training\n"
        "job = wattkeep.training.attach(floor_w=400)\n"
        "print(list(job.batches(range(3))))"
    )

    assert (done.returncode, done.stdout) == (0, "[0, 1, 2]\n")
    (warning,) = done.stderr.splitlines()
    assert "torch is not installed; in wattkeep's checkout, run `pip install '.[torch]'`" in warning


def test_a_batch_is_fetched_within_a_wait_and_used_outside_it():
    device = MarkRecorder()
    with job_on(device) as job:
        loader = (device.is_open for _ in range(3))
        assert [(was, device.is_open) for was in job.batches(loader)] == [(True, False)] * 3


def test_nested_waits_are_one_and_the_jobs_own_error_ends_it():
    device = MarkRecorder()
    with job_on(device) as job:
        with pytest.raises(OSError, match="disk full"), job.waiting():
            with job.waiting():
                pass
            assert device.is_open
            raise OSError("disk full")

        assert not device.is_open
        assert (job.status().waits, job.status().fault) == (1, None)


@pytest.mark.parametrize("broken", [name for name in vars(FillDevice) if name[0] != "_"])
def test_any_fault_turns_filling_off_with_one_warning(broken, caplog):
    def fail(*_):
        raise RuntimeError("Xid 79")

    device = MarkRecorder()
    with job_on(device) as job:
        setattr(device, broken, fail)
        for _ in range(3):
            with job.waiting():
                wait_for(lambda: job.status().fault or device.slices, "a fill or a fault")

    assert [each.getMessage() for each in caplog.records] == [
        "wattkeep fills no waits, and training goes on: RuntimeError('Xid 79')"
    ]
    assert device.spent_wait >= device.is_open or broken == "steer"


def test_a_script_that_raises_ramps_down_before_it_exits():
    done = run(
        "import atexit; from tests.training.test_job import MarkRecorder, job_on\n"
        "device = MarkRecorder(); atexit.register(lambda: print(*device.slices))\n"
        "job = job_on(device); 1 / 0"
    )

    sms = [int(each) for each in done.stdout.split()]
    assert done.stderr.splitlines()[-1].startswith("ZeroDivisionError")
    # A fraction of an SM is carried from one order to the next.
    assert all(later <= earlier + 1 for earlier, later in pairwise(sms))
    assert sms[0] > sms[-1] + 1


@pytest.mark.parametrize(
    "wrong",
    [{"floor_w": "450W"}, {"floor_w": float("nan")}, {"ramp_w_per_s": 0}, {"free_share": 25}],
)
def test_a_bad_argument_is_refused_by_name(wrong):
    with pytest.raises(InputError, match=f"^{next(iter(wrong))}: "):
        attach(**{"floor_w": 400} | wrong)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_warning_ends_the_jobs_forked_workers_as_ever_and_not_the_job(name):
    done = run(
        "import os, signal, time, wattkeep.training\n"
        # A shell starts a background job with SIGINT ignored.
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"job = wattkeep.training.attach(socket=None, warning_signals=[number := signal.{name}])\n"
        "ready, tell = os.pipe()\n"
        "if not (child := os.fork()): os.write(tell, b'.'); time.sleep(20); os._exit(0)\n"
        "os.read(ready, 1); os.kill(child, number); os.kill(os.getpid(), number)\n"
        "print(os.waitpid(child, 0)[1] != 0, job.should_checkpoint())"
    )

    assert done.stdout == "True True\n"


def test_a_checkpoint_just_before_the_end_is_told(monkeypatch):
    notes = []
    monkeypatch.setattr("wattkeep.training.job.ask_agent", lambda _, note: notes.append(note))
    with TrainingJob(None, lambda: Filler(MarkRecorder(), 2000, 60, 0.25)) as job:
        job.follow_agent("agent.sock", lambda: "gpu")
        wait_for(lambda: notes, "a first note")
        with job.checkpoint():
            pass

    assert notes[0].saved_at == 0 < notes[-1].saved_at
