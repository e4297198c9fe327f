import pytest
from dask.distributed import Client, LocalCluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    # With `dashboard_address=None`, the scheduler would still serve HTTP on a fixed port.
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    options["local_directory"] = tmp_path_factory.mktemp("dask")
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """Selects a cluster of two processes. Without this fixture, a test runs on the threaded scheduler."""
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client
