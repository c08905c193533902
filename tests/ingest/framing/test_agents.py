"""The host agent's telemetry, from its lines to caps and alerts."""

from collections import deque
from dataclasses import replace

import pytest

from tests.support.agents import HOSTS
from tests.support.agents import SITE as ONE_RACK
from tests.support.gateways import T0, Lab
from wattkeep import load_site
from wattkeep.core.pipeline import Pipeline
from wattkeep.ingest.framing.gpu_jobs import JobList
from wattkeep.ingest.inventory.jobs import JobRecord
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.frames import Origin, Throttle
from wattkeep.model.messages.results import Alert, PowerRows
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings import Settings
from wattkeep.wire.codec import decode, encode

TEN_RACKS = ONE_RACK[: ONE_RACK.index("  - {name: r1")] + "".join(
    f"  - {{name: {host}, level: rack, parent: main, gpus: 4, psus: 0, meter: false, load: 200W}}\n"
    for host in HOSTS
)
TEN_RACKS += f"jobs: [{{name: train, racks: [{', '.join(HOSTS)}]}}]"
LAB_GPUS = [("n1", 0), ("n1", 1), ("n2", 0), ("n2", 1)]
both_shapes = pytest.mark.parametrize("text", [ONE_RACK, TEN_RACKS], ids=["one rack", "ten racks"])


class SmallSite:
    """Ten hosts with no collector but the agent. They apply the lowest cap, three ticks late."""

    def __init__(self, folder, text=ONE_RACK):
        (folder / "site.yaml").write_text(text)
        site = load_site(folder / "site.yaml")
        self.intake = Intake(site, GatewayConfig(), Settings().sensors)
        self.pipeline, self.now = Pipeline(site), T0
        self.caps, self.alerts, self.total_w = [], [], None
        self.on_the_way = deque([700] * 3, maxlen=3)

    def run(self, seconds, want_w, silent=(), stuck=(), extra=()):
        for _ in range(seconds):
            limits = {host: 700 if host in stuck else self.on_the_way[0] for host in HOSTS}
            lines = [
                f"gpu,host={host},gpu={gpu} power_w={min(want_w, limit_w)},power_limit_w={limit_w},"
                f"throttle={4 * (want_w > limit_w)}i,temperature_c=60 {self.now}000000000"
                for host, limit_w in limits.items()
                for gpu in range(4)
                if host not in silent
            ]
            if payload := "\n".join([*lines, *extra]).encode():
                assert not self.intake.take(payload, Origin.LIVE, self.now * 1000, self.now)
            for (frame,) in self.intake.seal(self.now):
                self._note(self.pipeline.step(frame.tick, [decode(encode(frame))]))
            self.on_the_way.append(self.caps[-1] if self.caps else 700)
            self.now += 1
        return self.caps[-1]

    def _note(self, outputs):
        for each in outputs:
            if isinstance(each, CapCommand):
                self.caps.append(int(each.cap_w.min()))
            elif isinstance(each, Alert):
                self.alerts.append(each)
            elif isinstance(each, PowerRows) and each.device[0] == "site":
                self.total_w = each.power_w[0]

    @property
    def firing(self):
        newest = {alert.id: alert for alert in self.alerts}.values()
        return {(each.rule, each.subject): each.summary for each in newest if each.end is None}


def in_band(power_w):
    return 0.95 * 24_000 <= power_w <= 0.97 * 24_000


@both_shapes
def test_agents_alone_steer_a_site_into_its_band_and_back_up(tmp_path, text):
    site = SmallSite(tmp_path, text)
    assert site.run(10, want_w=400) == 700
    assert (site.total_w, site.alerts) == (18_000, [])
    assert site.run(4, want_w=700) < 550
    assert in_band(2000 + 40 * site.run(40, want_w=700))
    assert in_band(2000 + 40 * min(site.caps))
    assert site.run(200, want_w=400) == 700


@both_shapes
def test_silent_hosts_count_at_their_highest_limit_and_the_others_are_capped(tmp_path, text):
    site, silent = SmallSite(tmp_path, text), HOSTS[:2]
    cap_w = site.run(50, want_w=700, silent=silent)
    assert in_band(2000 + 8 * 700 + 32 * cap_w)
    assert "sensor-missing" in {rule for rule, _ in site.firing}
    assert site.run(30, want_w=250, silent=silent) <= cap_w
    assert site.run(30, want_w=250) > cap_w


@both_shapes
def test_hosts_that_take_no_cap_are_made_up_for_by_the_others(tmp_path, text):
    site, stuck = SmallSite(tmp_path, text), HOSTS[:3]
    site.run(90, want_w=700, stuck=stuck)
    assert all(
        in_band(2000 + 12 * 700 + 28 * cap_w) for cap_w in [*site.caps[-20:], min(site.caps)]
    )
    assert in_band(2000 + 40 * site.run(180, want_w=700))


def test_in_shadow_the_cap_does_not_wind_down(tmp_path):
    site = SmallSite(tmp_path)
    assert site.run(10, want_w=700, stuck=HOSTS) == site.run(40, want_w=700, stuck=HOSTS) > 500


def test_when_every_host_falls_silent_the_site_takes_its_fallback(tmp_path):
    site = SmallSite(tmp_path)
    site.run(5, want_w=400)
    # 16 kW of GPUs, and the 5.28 kW up to the trigger ÷ 1.05, are 75% of their 28 kW.
    assert site.run(25, want_w=400, silent=HOSTS) == 0.75 * 700
    assert ("no-data", "main") in site.firing


def test_gpus_whose_job_cannot_be_told_still_count_as_measured(tmp_path):
    site = SmallSite(tmp_path)
    shares = {"a": {"gpu01": 1, "gpu02": 3}, "b": {"gpu01": 2}}
    site.intake.jobs = JobList([JobRecord(name, hosts=hosts) for name, hosts in shares.items()])
    assert site.run(20, want_w=520) == 700
    assert (site.total_w, site.alerts) == (pytest.approx(2000 + 40 * 520), [])


def test_a_rack_with_neither_a_sensor_nor_gpus_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"site\.yaml:5: .* nothing measures it"):
        SmallSite(tmp_path, ONE_RACK.replace("gpus: 40", "gpus: 0"))


def test_a_problem_is_one_alert_until_it_is_no_longer_repeated(tmp_path):
    site = SmallSite(tmp_path)
    lines = [f'wattkeep_agent,host=gpu03,gpu={i},problem=drift detail="700 W"' for i in range(4)]
    site.run(20, want_w=400, extra=lines)
    assert "Find the other writer" in site.firing["agent-drift", "gpu03"]
    assert "gpu03/gpu3: 700 W" in site.firing["agent-drift", "gpu03"]
    site.run(15 + Settings().alerts.resolve_s, want_w=400)
    assert [alert.end is None for alert in site.alerts] == [True, False]


def test_a_problem_of_many_hosts_is_one_short_alert_even_with_no_readings(tmp_path):
    site, detail = SmallSite(tmp_path), "\x1b[2J{0}" * 5000
    lines = [f'wattkeep_agent,host={host},problem=unreachable detail="{detail}"' for host in HOSTS]
    site.run(8, want_w=400, silent=HOSTS, extra=lines)
    assert set(site.firing) == {("agent-unreachable", "main"), ("no-data", "main")}
    summary = site.firing["agent-unreachable", "main"]
    assert "gpu01, gpu02, gpu03 and 7 more" in summary
    assert summary.isprintable()
    assert len(summary) < 400


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ("host=n9,problem=drift", 'no host "n9"'),
        ("problem=drift", 'no host ""'),
        ("host=n1,problem=drifts", 'did you mean "drift"'),
    ],
)
def test_a_problem_that_fits_no_host_or_kind_is_rejected(tags, reason):
    (given,) = Lab().send(f'wattkeep_agent,{tags} detail="x"').reasons
    assert reason in given


@pytest.mark.parametrize(
    ("mask", "flags"), [(0x1, 0), (0x4, Throttle.CAP), (0xC0, Throttle.THERMAL | Throttle.BRAKE)]
)
def test_the_agents_throttle_mask_and_limit_reach_the_frame(mask, flags):
    fields = "power_w=100", "power_limit_w=500", f"throttle={mask}i", "temperature_c=70"
    lab = Lab().send(*(f"gpu,host={h},gpu={i} {field}" for h, i in LAB_GPUS for field in fields))
    gpus = lab.at(3).power[0].gpus
    assert (gpus.power.values[0], gpus.applied_w[0], gpus.throttle[0]) == (400, 500, flags)
    assert lab.reasons == []


def members(frame):
    names = [frame.placement.jobs[job].name for job in frame.placement.job]
    return dict(zip(names, frame.members, strict=True))


def test_labels_name_the_members_of_a_shared_rack_and_an_agent_does_not_erase_them():
    labelled = [
        f'DCGM_FI_DEV_POWER_USAGE{{gpu="{i}",Hostname="{host}",hpc_job="{job}"}} 100'
        for (host, i), job in zip(LAB_GPUS, ["a", "a", "b", ""], strict=True)
    ]
    lab = Lab().send(*labelled, *(f"gpu,host={h},gpu={i} power_w=100" for h, i in LAB_GPUS)).at(3)
    assert members(lab.power[0]) == {"a": ("n1",), "b": ("n2/0",), "unknown@r1": ("n2/1",)}


def test_a_scheduler_names_whole_hosts_even_silent_ones_and_no_host_that_jobs_share():
    lab = Lab()
    lab.intake.jobs = JobList(
        [
            JobRecord("a", hosts={"n2": 2}, end=T0 + 2),
            JobRecord("b", hosts={"n1": 1}, start=T0 + 1, end=T0 + 2),
        ]
    )
    lab.send("meter,device=msb power_w=5").at(5)
    assert members(lab.power[0]) == {"a": ("n2",), "unknown@r1": ("n1",)}
    assert members(lab.power[1]) == {"a": ("n2",), "b": (), "unknown@r1": ()}
    assert lab.power[2].members == ()


def test_a_gpu_that_two_jobs_share_is_the_higher_prioritys_and_a_label_goes_before_an_index():
    lab = Lab()
    lab.intake.jobs = JobList(
        [
            JobRecord("low#1", hosts={"n1": 2}, gpu_indices={"n1": (0, 1)}),
            JobRecord("top#2", 9, hosts={"n1": 1}, gpu_indices={"n1": (1,)}),
            JobRecord("task#3_0", hosts={"n2": 1}, gpu_indices={"n2": (0,)}, labels=("4",)),
            JobRecord("other#5", hosts={"n2": 1}, gpu_indices={"n2": (1,)}),
        ]
    )
    lab.send(*(f"gpu,host=n2,gpu={i},hpc_job={job} power_w=100" for i, job in enumerate("54"))).at(
        3
    )

    assert members(lab.power[0]) == {
        "top#2": ("n1/1",),
        "low#1": ("n1/0",),
        "task#3_0": ("n2/1",),
        "other#5": ("n2/0",),
    }


@pytest.mark.parametrize(("want_w", "told"), [(500, True), (120, False)])
def test_busy_gpus_on_which_the_list_has_no_job_raise_an_alert_after_a_minute(
    tmp_path, want_w, told
):
    site = SmallSite(tmp_path)
    site.intake.jobs = JobList([])

    site.run(50, want_w)
    assert not site.alerts
    site.run(30, want_w)
    assert set(site.firing) == ({("job-unlisted", "main")} if told else set())


@pytest.mark.parametrize("first", [JobRecord("train#x"), JobRecord("prod/x", labels=("x",))])
def test_a_label_means_a_job_of_that_host_though_another_in_the_rack_has_it_too(first):
    lab, second = Lab(), JobRecord("dev/x", hosts={"n2": 2}, labels=("x",))
    lab.intake.jobs = JobList([replace(first, hosts={"n1": 2}), second])

    lab.send(*(f"gpu,host={h},gpu={i},pod=x power_w=100" for h, i in LAB_GPUS)).at(3)

    assert members(lab.power[0]) == {first.name: ("n1",), "dev/x": ("n2",)}


def test_the_label_of_a_shared_gpu_does_not_take_it_from_the_higher_priority():
    lab, shard = Lab(), {"hosts": {"n1": 1}, "gpu_indices": {"n1": (0,)}}
    wide = {"hosts": {"n1": 1, "n2": 2}, "gpu_indices": {"n1": (0,), "n2": (0, 1)}}
    lab.intake.jobs = JobList([JobRecord("top#1", 9, **shard), JobRecord("low#2", **wide)])

    lab.send("gpu,host=n1,gpu=0,hpc_job=2 power_w=100").at(3)

    assert members(lab.power[0])["top#1"] == ("n1/0",)
