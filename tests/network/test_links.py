"""What the controller makes of the probes that it hears."""

import pytest

from ryu_app.network import links as module
from ryu_app.network.links import LIFETIME, QUIET, Links
from ryu_app.network.network import MIGRATIONS
from ryu_app.state.store import Store


class Clock:
    now = 1000.0

    def monotonic(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(module, "time", clock := Clock())
    return clock


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path)
    store.migrate("network", MIGRATIONS)
    yield store
    store.close()


def join(links, *ends):
    """Puts ports, as (dpid, port), on one segment."""
    for dpid, port in ends:
        for peer, _ in ends:
            if peer != dpid:
                links.heard((dpid, port, peer))


def test_a_link_expires_only_while_both_ends_are_connected(store, clock):
    links = Links(store)
    join(links, (1, 5), (2, 6))
    clock.now += 10 * LIFETIME
    links.expire(connected=[1], known=[1, 2])
    links.save()
    assert links.ports(1) == Links(store).ports(1) == {5}

    clock.now += LIFETIME - 1
    assert not links.expire([1, 2], [1, 2])
    links.heard((2, 6, 1))
    clock.now += 2
    assert links.expire([1, 2], [1, 2])
    assert (links.ports(1), links.ports(2)) == (set(), {6})

    assert links.expire([2], known=[2])
    links.save()
    assert Links(store).found(2) == []


def test_the_lowest_live_switch_serves_a_segment(store, clock):
    links = Links(store)
    join(links, (3, 1), (4, 1), (5, 1))
    join(links, (4, 2), (1, 1))
    join(links, (3, 1), (1, 1))  # From before 4 connected.

    def ceded():
        return [links.ceded(dpid, lambda _: True) for dpid in (1, 3, 4, 5)]

    assert ceded() == [set(), set(), {1, 2}, {1}]
    assert {links.segment(dpid) for dpid in (1, 3, 4, 5)} == {1}

    clock.now += QUIET + 1
    join(links, (4, 1), (5, 1))
    links.expire([4, 5], [1, 3, 4, 5])
    assert ceded() == [set(), set(), set(), {1}]
