"""What only a real GPU can show. These skip without one, in CI too; `make test-gpu` runs them."""

import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest

from wattkeep.training import attach

# Needed for cuBLAS to repeat its results, and read when CUDA starts.
os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
torch = pytest.importorskip("torch", reason="needs PyTorch and a GPU: make test-gpu")
if not torch.cuda.is_available():
    pytest.skip("needs a GPU", allow_module_level=True)

from wattkeep.training.cuda_device import CudaDevice  # noqa: E402
from wattkeep.training.filler import HEARTBEAT_LIMIT_S, SLICE_S  # noqa: E402
from wattkeep.training.smooth_test.gpu import current_gpu  # noqa: E402
from wattkeep.training.smooth_test.power_log import read_power_log, recording_power  # noqa: E402
from wattkeep.training.smooth_test.workload import Workload, _spin, one_rank_group  # noqa: E402

GPU = current_gpu()
FLOOR_W = round(GPU.limit_w * 2 / 3)
BUSY_W = 0.8 * FLOOR_W


def filling(model=None, **options):
    return attach(model, **{"floor_w": FLOOR_W, "ramp_w_per_s": 1e4, "socket": None} | options)


def event(stream=None):
    made = torch.cuda.Event(enable_timing=True)
    made.record(stream)
    return made


def steered_device():
    device = CudaDevice(0)
    device.usable_sms = device.all_sms * 3 // 4
    device.steer(device.all_sms // 4, 0)
    return device


def spin(duration_s):
    _spin[(1,)](round(duration_s * 1e6), num_warps=1)


def watts_between(log, start, end):
    time_s, power_w = read_power_log(log)
    return power_w[(start < time_s) & (time_s < end)]


@pytest.fixture(scope="module", autouse=True)
def _compiled():
    spin(0)
    with filling() as job:
        assert job.status().fault is None


@pytest.fixture
def log(tmp_path):
    return tmp_path / "power.csv"


def test_a_fill_starts_when_the_gpus_work_ends_and_not_when_the_host_marks_it():
    device = steered_device()
    spin(0.3)
    work_done = event()
    device.begin(1)

    seen_during_work = []
    while not work_done.query():
        seen_during_work.append(device.position().begun_wait)
    torch.cuda.synchronize()

    assert set(seen_during_work[: len(seen_during_work) * 99 // 100]) == {0}
    assert device.position().begun_wait == 1


def test_a_fill_yields_within_a_millisecond():
    device, delays_ms = steered_device(), []
    for wait in range(1, 51):
        spin(0.005)
        device.begin(wait)
        spin(SLICE_S * (0.25 + wait % 2))
        back = event()
        device.end(wait)
        stopped = event(device._stream)
        torch.cuda.synchronize()
        delays_ms.append(back.elapsed_time(stopped))

    print(f"yields in {min(delays_ms):.3f} to {max(delays_ms):.3f} ms")
    assert min(delays_ms) > 0
    assert max(delays_ms) < 1


@pytest.mark.parametrize(
    ("is_marked", "limit_s"), [(False, SLICE_S), (True, SLICE_S + HEARTBEAT_LIMIT_S)]
)
def test_a_fill_ends_by_itself_when_its_host_is_silent(is_marked, limit_s):
    device = steered_device()
    spin(0.05)
    start = event()
    device.begin(1)
    spin(1)
    if is_marked:
        device.end(1)
    stopped = event(device._stream)
    torch.cuda.synchronize()

    assert start.elapsed_time(stopped) / 1000 == pytest.approx(limit_s, abs=0.002)


def test_with_one_queue_for_all_streams_the_job_is_not_held_up():
    script = f"""
        import time, torch, wattkeep.training
        from wattkeep.training.smooth_test.workload import _spin
        _spin[(1,)](0, num_warps=1)
        job = wattkeep.training.attach(floor_w={FLOOR_W}, ramp_w_per_s=1e4)
        start = time.perf_counter()
        for _ in range(5):
            with job.waiting():
                _spin[(1,)](200_000, num_warps=1)
        torch.cuda.synchronize()
        print(time.perf_counter() - start)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    environment = os.environ | {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}
    took_s = float(subprocess.check_output(command, env=environment, timeout=60))

    print(f"a second of waits took {took_s:.3f} s")
    assert took_s < 1 + 5 * 2 * SLICE_S


def test_it_takes_a_few_megabytes_and_leaves_the_random_numbers_alone():
    states = torch.get_rng_state(), torch.cuda.get_rng_state()
    before = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()
    with filling() as job, job.waiting():
        time.sleep(0.2)
        after = torch.cuda.memory_allocated(), torch.cuda.memory_reserved()

    print(f"allocated {after[0] - before[0]} bytes, reserved {after[1] - before[1]}")
    assert after[1] - before[1] <= 4 << 20
    assert torch.equal(states[0], torch.get_rng_state())
    assert torch.equal(states[1], torch.cuda.get_rng_state())


def test_the_weights_are_bit_for_bit_those_of_a_run_without_it():
    def trained(floor_w):
        workload = Workload()
        job = floor_w and filling(workload.model, floor_w=floor_w)
        for _ in range(10):
            workload.step(2, 0.15)
        torch.cuda.synchronize()
        if job:
            assert job.status().held_w > BUSY_W
            job.close()
        return list(workload.model.parameters())

    torch.use_deterministic_algorithms(True)
    try:
        with one_rank_group():
            plain, filled = trained(None), trained(FLOOR_W)
    finally:
        torch.use_deterministic_algorithms(False)

    assert all(torch.equal(one, other) for one, other in zip(plain, filled, strict=True))


def sharded_by_wrapper(model):
    from torch.distributed.fsdp import FullyShardedDataParallel
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    return FullyShardedDataParallel(model, auto_wrap_policy=ModuleWrapPolicy([torch.nn.Linear]))


def sharded_in_place(model):
    from torch.distributed.fsdp import fully_shard

    for module in (*model, model):
        fully_shard(module)
    return model


@pytest.mark.filterwarnings("ignore:FSDP is switching")
@pytest.mark.parametrize("shard", [sharded_by_wrapper, sharded_in_place])
def test_each_wait_of_fsdp_is_marked_and_changes_no_weight(shard):
    def trained(floor_w):
        torch.manual_seed(0)
        model = shard(torch.nn.Sequential(*(torch.nn.Linear(4096, 4096) for _ in range(4))).cuda())
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        with filling(model, floor_w=floor_w) as job:
            for _ in range(10):
                torch.cuda.synchronize()
                start = time.perf_counter()
                model(torch.randn(4096, 4096, device="cuda")).square().mean().backward()
                optimizer.step()
                optimizer.zero_grad()
            torch.cuda.synchronize()
            print(f"{floor_w} W: {(time.perf_counter() - start) * 1000:.2f} ms", job.status())
            # Five units wait for their weights each way, and all once for their gradients.
            assert (job.status().waits, job.status().fault) == (10 * 11, None)
        return [getattr(each, "to_local", each.detach)() for each in model.parameters()]

    with one_rank_group():
        plain, filled = trained(0), trained(FLOOR_W)

    assert all(torch.equal(one, other) for one, other in zip(plain, filled, strict=True))


def test_a_checkpoint_is_filled_and_is_no_slower(log, tmp_path):
    weights = [torch.randn(1 << 22, device="cuda") for _ in range(48)]

    def save():
        start = time.time()
        torch.save(weights, tmp_path / "weights.pt")
        return start, time.time()

    save()
    with filling() as job, recording_power(GPU.uuid, log):
        plain = save()
        with job.waiting():
            time.sleep(0.5)
            filled = save()
        again = save()

    power_w = watts_between(log, *filled)
    took_s = [round(end - start, 2) for start, end in (plain, filled, again)]
    print(f"plain, filled and plain: {took_s} s; {[round(w) for w in dict.fromkeys(power_w)]} W")
    assert power_w.mean() == pytest.approx(FLOOR_W, rel=0.05)
    assert took_s[1] < 1.5 * max(took_s[0], took_s[2])


def free_cached_memory():
    """Each block that is freed waits for the whole GPU once."""
    blocks = [torch.empty(32 << 20, dtype=torch.uint8, device="cuda") for _ in range(8)]
    del blocks
    torch.cuda.empty_cache()


@pytest.mark.parametrize(
    "call",
    [
        torch.cuda.synchronize,
        free_cached_memory,
        pytest.param(lambda: torch.ones(9, device="cuda").erfinv().sum().item(), id="new-kernel"),
        pytest.param(lambda: torch.empty(1 << 26, dtype=torch.uint8, pin_memory=True), id="pin"),
    ],
)
def test_a_call_that_waits_for_the_whole_gpu_is_not_held_by_the_fill(call):
    torch.cuda.empty_cache()
    with filling(max_fill_s=3) as job, job.waiting():
        time.sleep(0.2)
        start = time.perf_counter()
        call()
        took_s = time.perf_counter() - start

    print(f"took {took_s * 1000:.0f} ms")
    assert took_s < 0.5


def test_a_graph_can_be_captured_while_a_fill_runs():
    values, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    values.mul_(1)
    with filling(max_fill_s=3) as job:
        with job.waiting(), torch.cuda.graph(graph):
            values.mul_(2)
            time.sleep(0.1)
        with torch.cuda.graph(torch.cuda.CUDAGraph()), job.waiting():
            values.mul_(2)
        graph.replay()

    assert values.tolist() == [2] * 8
    assert job.status().fault is None


def test_a_floor_above_the_limit_stays_under_it(log):
    job = filling(floor_w=2 * GPU.limit_w, free_share=0.05)
    time.sleep(0.3)
    with job, recording_power(GPU.uuid, log), job.waiting():
        time.sleep(3)
    _, power_w = read_power_log(log)

    print(f"at most {power_w.max()} W of {GPU.limit_w} W, and last {power_w[-1]} W")
    assert FLOOR_W < power_w.max() <= GPU.limit_w


def test_a_wait_that_never_ends_is_ramped_down(log):
    with filling(max_fill_s=1.5, ramp_w_per_s=FLOOR_W) as job, recording_power(GPU.uuid, log):
        start = time.time()
        spin(0)
        with job.waiting():
            spin(3.2)
        torch.cuda.current_stream().synchronize()

    assert watts_between(log, start + 1, start + 1.5).min() > BUSY_W
    assert watts_between(log, start + 2.7, start + 3.1).max() < FLOOR_W / 2


def test_a_job_that_raises_ramps_down_at_the_rate_given(log):
    script = f"""
        import time, wattkeep.training
        job = wattkeep.training.attach(floor_w={FLOOR_W}, ramp_w_per_s={FLOOR_W / 5})
        with job.waiting():
            time.sleep(1.5)
        print(time.time())
        raise ValueError("the loss is NaN")
    """
    with recording_power(GPU.uuid, log):
        command = [sys.executable, "-c", textwrap.dedent(script)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    end = float(done.stdout)

    each_second_w = [watts_between(log, end + s - 0.2, end + s + 0.4).mean() for s in (1, 2, 3)]
    print(f"after 1, 2 and 3 s: {each_second_w}")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "ValueError: the loss is NaN")
    assert each_second_w == pytest.approx([FLOOR_W * n / 5 for n in (4, 3, 2)], abs=FLOOR_W / 10)


def test_a_job_that_is_suspended_stops_filling(log):
    script = f"""
        import time, wattkeep.training
        with wattkeep.training.attach(floor_w={FLOOR_W}).waiting():
            time.sleep(1)
            print(flush=True)
            time.sleep(60)
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    with recording_power(GPU.uuid, log), subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.send_signal(signal.SIGSTOP)
        stopped = time.time()
        time.sleep(1)
        job.kill()

    assert watts_between(log, stopped - 0.3, stopped).min() > BUSY_W
    assert watts_between(log, stopped + 0.3, stopped + 1).max() < FLOOR_W / 2
