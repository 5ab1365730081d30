import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def lognormal():
    x = np.random.default_rng(0).lognormal(size=(200_000, 1))
    x.flags.writeable = False
    return x
