import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.outside import DATA, require

pytest_plugins = ["tests.servers.fixtures"]

# Hundreds of tests start the command, and without bytecode each would compile it again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# Tests share the cores, and numpy's threads would spin on them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# Started last, any of these would leave the other processes idle. Those that compute take turns
# with those that wait on a clock.
_LONGEST = (
    "cli/test_verdict.py",
    "faults/test_orders.py",
    "faults/test_one_process.py",
    "scenarios/test_scenarios.py",
    "scenarios/test_grid_control.py",
    "faults/test_lost_topics.py",
    "faults/test_gateways.py",
    "faults/test_broker_outage.py",
    "ingest/formats/test_public_tables.py",
    "cli/test_agent.py",
    "wire/test_snapshots.py",
    "faults/",
    "scenarios/test_hard_cases.py",
    "release/",
    "training/",
    "docker/",
    "planning/",
    "core/fabric/test_cables_and_relapses.py",
    "services/scheduling/",
    "core/scheduling/",
    "services/",
    "docs/",
    "cli/",
    "bus/",
    "scenarios/",
    "sinks/",
    "wire/",
    "ingest/",
)

# Seeded, so that a red run is red again when it is repeated.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("HYPOTHESIS_EXAMPLES", "60")),
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    def turn(item):
        path = item.nodeid.removeprefix("tests/")
        return next((i for i, each in enumerate(_LONGEST) if path.startswith(each)), len(_LONGEST))

    items.sort(key=turn)


@pytest.fixture(scope="session")
def data():
    """The folder of public traces, which is not part of the project."""
    require(DATA.is_dir(), f"no public traces in {DATA}; set WATTKEEP_TEST_DATA to their folder")
    return DATA
