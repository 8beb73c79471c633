import pytest

from evs_tools.replay import Replay
from tests.queries.rig import Rig


@pytest.fixture(
    scope="module", params=["patched", pytest.param("sanitized", marks=pytest.mark.slow)]
)
def rig(request):
    with Replay(request.getfixturevalue(f"{request.param}_build")) as replay:
        yield Rig(replay)
