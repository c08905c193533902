"""The references that are written by hand list what the code has, and nothing else."""

import re

import numpy as np

import wattkeep
from tests.docs.manual import DOCS, table_under, text_of
from wattkeep.bus import headers
from wattkeep.bus.topics import FEEDS, STAGES, Topics
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.documents import builtin_names
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.wire.codec import ARRAY_CODES
from wattkeep_sinks.influx.lines import MEASUREMENTS, SCHEMA_VERSION, LineWriter

KAFKA = " ".join(text_of("guides/deploy.md#running-on-kafka").split())
# Three partitions, four networks and so eight stages: no count can pass for another.
TOPICS = Topics(KafkaConfig(partitions=3), wattkeep.load_site("150mw"))
PARTITIONS = {
    "1": 1,
    "`partitions`": 3,
    "one for each network": 4,
    "one for each stage, and two": 10,
}


def names(cell):
    return re.findall(r"`([^`]+)`", cell)


def first_column(page, heading):
    return sorted(name for row in table_under(page, heading)[1:] for name in names(row[0]))


def test_the_kafka_page_gives_every_topic_as_it_is_made():
    listed = {
        name.replace("<prefix>", "wattkeep"): (PARTITIONS[partitions], kept)
        for topics, partitions, kept, _ in table_under(
            "guides/deploy.md#running-on-kafka", "Topics"
        )[1:]
        for name in names(topics)
    }

    assert listed == {
        each.name: (
            each.partitions,
            "compacted" if each.compact else "`retention_s`" + ", stamped" * each.stamped,
        )
        for each in (*TOPICS.all, *TOPICS.samples.values())
    }


def test_the_kafka_page_names_every_consumer_group_and_header():
    used = [value for name, value in vars(headers).items() if name.endswith("_HEADER")]

    assert [group for group in (STAGES, *FEEDS) if f"`<prefix>.{group}`" not in KAFKA] == []
    assert used
    assert [header for header in used if f"`{header}`" not in KAFKA] == []


def test_the_kafka_page_gives_the_code_of_every_array():
    codes, types = (row[1:] for row in table_under("reference/stored-formats.md", "Kafka messages"))

    assert dict(zip(map(int, codes), map(np.dtype, types), strict=True)) == ARRAY_CODES


def test_the_influxdb_page_gives_every_measurement_tag_field_and_type():
    listed = {
        names(name)[0]: (names(tags), re.findall(r"`(\w+)` (\w)", fields))
        for name, tags, fields in table_under(
            "reference/stored-formats.md#influxdb", "Measurements"
        )[1:]
    }

    assert listed == {
        each.name: (
            [name for name, _ in each.tags],
            [(name, kind.__name__[0]) for name, _, kind in each.fields],
        )
        for each in MEASUREMENTS.values()
    }


def test_the_influxdb_page_gives_the_tags_of_every_point():
    untagged = wattkeep.CapChange(0, "job", 0, 1, 1, 1, 1, "overload", "device", 1, 1, 1.0)
    (line,) = LineWriter("site", wattkeep.Origin.LIVE, "run").lines(untagged)
    tags = re.findall(r",(\w+)=", line.split()[0])

    assert first_column(
        "reference/stored-formats.md#influxdb", f"Schema, version {SCHEMA_VERSION}"
    ) == sorted(tags)


def test_the_monitoring_page_lists_every_metric():
    made = {
        each.name + "_total" * (each.type == "counter")
        for each in ServiceMetrics().registry.collect()
    }

    ours = sorted(name for name in made if name.startswith("wattkeep_"))
    assert first_column("guides/operate.md#monitoring", "Metrics") == ours


def test_every_built_in_site_scenario_and_platform_is_listed():
    assert first_column("guides/describe-a-site.md#sites", "Sites") == sorted(
        builtin_names("sites")
    )
    assert first_column("guides/describe-a-site.md#sites", "Hardware") == sorted(
        builtin_names("hardware")
    )
    assert first_column("guides/simulate.md#simulator", "Scenarios") == sorted(
        builtin_names("scenarios")
    )


def test_every_public_name_exists_and_is_documented():
    page = (DOCS / "reference/python.md").read_text()

    assert [name for name in wattkeep.__all__ if f"`{name}" not in page] == []
    assert all(getattr(wattkeep, name).__name__ == name for name in wattkeep.__all__)


def test_every_built_in_profile_of_a_device_is_listed():
    for kind, heading in (("snmp", "SNMP"), ("redfish", "Redfish")):
        assert first_column("guides/poll.md", heading) == builtin_names(kind)
