from contextlib import contextmanager

import dask
import pytest
from distributed import Client, LocalCluster


@contextmanager
def two_workers():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            dashboard_address=None,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def shared_client():
    with two_workers() as client:
        yield client


@pytest.fixture
def client(shared_client):
    """Two worker processes on loopback. Tests that do not ask for them run without a client."""
    with shared_client.as_current(), dask.config.set(scheduler=shared_client):
        yield shared_client


@pytest.fixture
def own_client():
    """For a test that harms its workers."""
    # By name, since a worker that restarts is sent the settings, and a client cannot be pickled.
    with two_workers() as client, client.as_current(), dask.config.set(scheduler="distributed"):
        yield client
        client.wait_for_workers(2, timeout=60)
