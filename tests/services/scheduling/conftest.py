import pytest

from tests.servers.kubernetes import kubernetes_cluster
from tests.servers.slurm import slurm_cluster


@pytest.fixture(scope="module")
def slurm_servers():
    with slurm_cluster() as slurm:
        yield slurm


@pytest.fixture
def slurm(slurm_servers, monkeypatch):
    monkeypatch.setenv(*slurm_servers.variables.popitem())
    yield slurm_servers
    slurm_servers.cancel_all()


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    with kubernetes_cluster(tmp_path_factory.mktemp("kubernetes")) as api:
        yield api


@pytest.fixture
def api(control_plane):
    yield control_plane
    control_plane.clear()
