from contextlib import ExitStack

import pytest

from evs_tools.replay import Replay
from tests.network.rig import Net
from tests.queries.rig import Rig


@pytest.fixture(scope="module")
def rig(sanitized_build):
    with Replay(sanitized_build) as replay:
        yield Rig(replay)


@pytest.fixture(scope="module")
def _net(sanitized_build):
    with ExitStack() as stack:
        yield (net := Net(stack, sanitized_build))
        assert "Traceback" not in net.controller.log(), net.controller.log()


@pytest.fixture
def net(_net):
    yield _net
    for query in _net.api.get("/queries"):
        _net.api.delete(f"/queries/{query['name']}")
    _net.advance(100 - _net.now % 100)
    _net.take(0)
