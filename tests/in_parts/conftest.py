import dask
import pytest


@pytest.fixture(autouse=True)
def _local_scheduler(request):
    """Tests that do not ask for the cluster must not find it as Dask's default."""
    if "client" in request.fixturenames:
        # The client stays out of the settings, which are pickled to restart a worker.
        client = request.getfixturevalue("client")
        with client.as_current(), dask.config.set(scheduler="distributed"):
            yield
    else:
        with dask.config.set(scheduler="synchronous"):
            yield
