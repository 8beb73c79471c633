import pytest

from evs_tools.replay import Replay
from tests.queries.rig import Rig


@pytest.fixture(scope="module")
def rig(patched_build):
    with Replay(patched_build) as replay:
        yield Rig(replay)
