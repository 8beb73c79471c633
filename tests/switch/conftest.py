from contextlib import closing

import pytest

from evs_tools.netns import Namespace
from evs_tools.switch import Switch
from tests.switch.bridge import Bridge


@pytest.fixture
def bridge(sanitized_build):
    """A bridge under ASan and UBSan."""
    with (
        Namespace() as netns,
        Switch(sanitized_build, netns=netns, args=["--enable-dummy"]) as switch,
        closing(Bridge(switch)) as bridge,
    ):
        yield bridge
        assert "|ERR|" not in switch.log()
