from contextlib import ExitStack

import pytest

from tests.controller.machine import Machine
from tests.controller.rig import make_rig, shared

_stock, stock = shared(make_rig, "stock_build")
_patched, patched = shared(make_rig, "patched_build")


@pytest.fixture
def machine(patched_build):
    with ExitStack() as stack:
        yield Machine(stack)
