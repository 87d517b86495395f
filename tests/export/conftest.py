import pytest

import nsss
from tests.train.conftest import one_thread  # noqa: F401


@pytest.fixture(scope="session")
def capture(toy):
    return toy


@pytest.fixture(scope="session")
def trained(capture):
    """A model that relies on its tails and scoops."""
    config = nsss.Config(steps=400, components=1500, device="cpu", initial_scoops=0.2, initial_nu=3)
    return nsss.fit(capture, config)
