import pytest

from tests.ingest.formats.collected import collect, dcgm
from wattkeep.ingest.formats.metrics.parsing import parse_message
from wattkeep.ingest.mapping.guessing.power_fields import PER_UNIT, power_fields
from wattkeep.ingest.mapping.limits import power_limit_w, throttle_reasons
from wattkeep.ingest.mapping.subjects import host_of, job_label, subject_of
from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import Throttle

GPU = '{Hostname="n1",gpu="3",device="nvidia3"}'


def metric(text):
    (only,) = parse_message(text.encode())
    return only


@pytest.mark.parametrize(
    ("text", "device", "watts"),
    [
        (f"DCGM_FI_DEV_POWER_USAGE{GPU} 70.5", "n1/gpu3", 70.5),
        ("prometheus,host=agent,Hostname=n1,gpu=3 DCGM_FI_DEV_POWER_USAGE=70.5", "n1/gpu3", 70.5),
        ("DCGM_FI_DEV_POWER_USAGE,Hostname=n1,gpu=3 gauge=70.5", "n1/gpu3", 70.5),
        (
            "nvidia_smi,host=n1,index=3,name=H100 module_power_draw=99,power_draw=70,power_limit=7",
            "n1/gpu3",
            70,
        ),
        ("ipmi_sensor,host=agent,server=n1,name=pwr_consumption,unit=watts value=600", "n1", 600),
        ("ipmi_sensor,host=n1,name=ps2_input_power,unit=watts value=300,status=1i", "n1/psu2", 300),
        ('ipmi_power_watts{instance="n1:9290",name="PSU1 Power"} 300', "n1/psu1", 300),
        ('ipmi_dcmi_power_consumption_watts{instance="n1:9290"} 600', "n1", 600),
        (
            "redfish_power_powercontrol,source=n1,name=System\\ Power\\ Control "
            "power_consumed_watts=600,max_consumed_watts=900,power_capacity_watts=2000",
            "n1",
            600,
        ),
        (
            "redfish_power_powersupplies,source=n1,member_id=0,name=Power\\ Supply\\ Bay "
            "power_output_watts=280,power_input_watts=300,line_input_voltage=240",
            "n1/psu1",
            300,
        ),
        ("psu,host=agent,rack=r1,psu=4 power_w=4000,ok=true", "r1/psu4", 4000),
        ("rpp,host=agent,rpp=p1 power_kw=120.5", "p1", 120_500),
        ("power,host=n1,rack=r1,unit=kW value=1.5", "n1", 1500),
        ('{"device": "pdu-a", "power": "1.5 kW"}', "pdu-a", 1500),
        ('{"host": "n1", "gpu": 0, "powerDraw_mW": 70500}', "n1/gpu0", 70.5),
        ('{"node": "n1", "metric": "node_power_watt", "value": 600}', "n1", 600),
    ],
)
def test_each_collector_s_power_is_found_with_its_device(tmp_path, text, device, watts):
    assert collect(tmp_path, f"{text}\n", "file.txt").watts == {device: watts}


@pytest.mark.parametrize(
    "text",
    [
        *(
            f"DCGM_FI_DEV_{name}{GPU} 700"
            for name in ("POWER_MGMT_LIMIT", "POWER_VIOLATION", "TOTAL_ENERGY_CONSUMPTION")
        ),
        "ipmi_sensor,name=power_supplies value=0,status=1i",
        "ipmi_sensor,name=power_rail,unit=volts value=12",
        "ipmi_sensor,name=average_power_reading,unit=watts value=600",
        "ups power_factor=0.9,apparent_power=700,peak_watts=900,power_state=1i",
        "power_limit,host=n1 watts=700",
        "power,host=n1,stat=max value=700",
        "diskio w_await=3",
    ],
)
def test_limits_statistics_and_other_quantities_are_not_power(text):
    assert [each for each in power_fields(metric(text)) if not each.meaning.is_energy] == []


@pytest.mark.parametrize("value", [2**47, 2**47 + 3, 0x7FFFFFF1, 0x7FFFFFFFFFFFFFF0, -1, "NaN"])
def test_a_code_for_no_value_is_not_a_number_of_watts(tmp_path, value):
    found = collect(tmp_path, dcgm("POWER_USAGE", value) + dcgm("POWER_USAGE", 70, gpu=1))
    assert (found.watts, found.skipped.total()) == ({"n1/gpu1": 70}, 1)


def test_a_named_field_is_read_whatever_it_is_called(tmp_path):
    found = collect(tmp_path, "ups,host=n1 load=40,power=1\n", power_column="load")
    assert found.watts == {"n1": 40}


def test_a_lower_case_mw_is_not_guessed(tmp_path):
    with pytest.raises(InputError, match="milliwatts or megawatts"):
        collect(tmp_path, "meter,host=n1 power_mw=3\n")


@pytest.mark.parametrize(
    ("text", "joules"),
    [
        (f"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{GPU} 5000", 5),
        ("meter,host=n1 EnergykWh=2", 7.2e6),
        ('node_rapl_package_joules_total{index="0"} 5', 5),
    ],
)
def test_energy_is_given_in_joules(text, joules):
    (field,) = power_fields(counter := metric(text))
    assert field.meaning.is_energy
    assert counter.fields[field.key] * PER_UNIT[field.meaning.unit] == joules


def test_a_gpu_s_host_index_and_job_come_from_its_labels():
    busy = metric('DCGM_FI_DEV_POWER_USAGE{Hostname="n1",gpu="3",job="scrape",hpc_job="77"} 1')
    idle = metric('DCGM_FI_DEV_POWER_USAGE{gpu="3",job="scrape",pod="dcgm-exporter-x"} 1')
    assert (host_of(busy), subject_of(busy).part, job_label(busy)) == ("n1", "gpu3", "77")
    assert (host_of(idle), job_label(idle)) == (None, None)


@pytest.mark.parametrize(
    ("text", "limit_w"),
    [
        (f"DCGM_FI_DEV_POWER_MGMT_LIMIT{GPU} 700", 700),
        (f"DCGM_FI_DEV_POWER_MGMT_LIMIT_MAX{GPU} 700", None),
        (f"DCGM_FI_DEV_ENFORCED_POWER_LIMIT{GPU} {2**47}", None),
        ("nvidia_smi power_limit=700,enforced_power_limit=500,power_draw=70", 500),
        ("nvidia_smi clocks_throttle_reasons_sw_power_cap=1", None),
    ],
)
def test_the_limit_is_the_one_in_force(text, limit_w):
    assert power_limit_w(metric(text)) == limit_w


@pytest.mark.parametrize(
    ("text", "reasons"),
    [
        (f"DCGM_FI_DEV_CLOCK_THROTTLE_REASONS{GPU} {0x44}", Throttle.CAP | Throttle.THERMAL),
        (f"DCGM_FI_DEV_CLOCKS_EVENT_REASONS{GPU} 1", Throttle(0)),
        ('gpu clocks_event_reasons.active="0x0000000000000080"', Throttle.BRAKE),
        (
            'gpu clocks_event_reasons_sw_power_cap="Not Active",'
            'clocks_event_reasons_hw_thermal_slowdown="Active"',
            Throttle.THERMAL,
        ),
        ("gpu power=70", None),
    ],
)
def test_throttle_reasons_come_from_a_mask_or_from_named_fields(text, reasons):
    assert throttle_reasons(metric(text)) == reasons
