import dask
import pytest


@pytest.fixture(autouse=True)
def _local_scheduler(request):
    """Tests that do not ask for the cluster must not find it as Dask's default."""
    if "client" in request.fixturenames:
        scheduler = request.getfixturevalue("client")
    else:
        scheduler = "synchronous"
    with dask.config.set(scheduler=scheduler):
        yield
