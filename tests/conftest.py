import os

import pytest
from hypothesis import HealthCheck, settings

from tests.outside import DATA, require

pytest_plugins = ["tests.servers.fixtures"]

# Hundreds of tests start the command, and without bytecode each would compile it again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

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


@pytest.fixture(scope="session")
def data():
    """The folder of public traces, which is not part of the project."""
    require(DATA.is_dir(), f"no public traces in {DATA}; set WATTKEEP_TEST_DATA to their folder")
    return DATA
