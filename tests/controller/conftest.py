from contextlib import ExitStack

import pytest

from tests.controller.machine import Machine
from tests.controller.rig import make_rig


@pytest.fixture(scope="module")
def _stock_rig(stock_build):
    with make_rig(stock_build) as made:
        yield made


@pytest.fixture(scope="module")
def _patched_rig(patched_build):
    with make_rig(patched_build) as made:
        yield made


@pytest.fixture
def stock(_stock_rig):
    """An unpatched switch under a controller, with only the default flow."""
    _stock_rig.reset()
    return _stock_rig


@pytest.fixture
def patched(_patched_rig):
    _patched_rig.reset()
    return _patched_rig


@pytest.fixture
def machine(patched_build):
    with ExitStack() as stack:
        yield Machine(stack)
