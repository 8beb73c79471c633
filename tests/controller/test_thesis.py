"""Each rule in examples/thesis has its effect on real packets."""

import time
from itertools import product
from pathlib import Path

import pytest

from evs_tools.testbeds.base import DPID
from evs_tools.testbeds.hosts import BROKER, SINK, SOURCE
from tests.controller.network import make_network

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/thesis"
EVENTS = list(product(["TEMP", "TEST"], [4, 5, 6, 21, 20, 80, 99, 100, 101], [7, 80]))
RAMPS = [("TEMP", value, 0) for top in range(100) for value in range(top + 1)]


def rising(start, window=None):
    """Returns a judge that is called once for each event of the type, in order."""
    threshold, seen = start, 0

    def passes(value):
        nonlocal threshold, seen
        seen += 1
        if (passed := value >= threshold) and (window is None or seen <= window):
            threshold = value
        return passed

    return passes


def filtered(passes):
    return SOURCE, SINK, lambda t, a, b: SINK if t != "TEMP" or passes(a) else None


def selected(wanted):
    return SOURCE, BROKER, lambda t, a, b: BROKER if t != "TEMP" else wanted(a, b) and SINK


# Who sends, to whom, and which host should get each event.
CASES = {
    "5.4.1-redirect": (SOURCE, SINK, lambda t, a, b: SINK),
    "5.4.3-redirect-type": (SOURCE, BROKER, lambda t, a, b: SINK if t == "TEST" else BROKER),
    "5.4.6-drop-type": (SOURCE, BROKER, lambda t, a, b: t != "TEST" and BROKER),
    "5.4.7-attribute": selected(lambda a, b: a == 80),
    "5.4.7-either-attribute": selected(lambda a, b: 80 in (a, b)),
    "5.4.7-both-attributes": selected(lambda a, b: a == b == 80),
    "5.4.8-maximum": filtered(lambda a: a <= 100),
    "5.4.8-minimum": filtered(lambda a: a >= 100),
    "5.4.9-accuracy": filtered(lambda a: a <= 5),
    "5.4.10-moving-maximum": filtered(rising(20)),
    "5.4.10-window": filtered(rising(5, 100)),
    "5.5.3-redirect-with-mac": (SOURCE, BROKER, lambda t, a, b: SINK if t == "TEMP" else BROKER),
    "5.5.4-redirect-maximum": (
        SINK,
        BROKER,
        lambda t, a, b: BROKER if t != "TEST" else a <= 100 and SOURCE,
    ),
}


@pytest.fixture(scope="module")
def network(patched_build):
    with make_network(patched_build) as made:
        yield made


def install(network, name):
    network.reset()
    content = (EXAMPLES / f"{name}.json").read_bytes()
    assert network.api.call("POST", "/stats/flowentry/add", content=content) is None


def check(network, sender, addressee, judge, events):
    texts, expected = [",".join(map(str, event)) for event in events], {}
    for event, text in zip(events, texts, strict=True):
        if host := judge(*event):
            expected.setdefault(host, []).append(text)
    received = network.send(sender, addressee.ip, texts)
    assert {k: sorted(v) for k, v in received.items()} == {
        k: sorted(v) for k, v in expected.items()
    }
    return sum(map(len, received.values()))


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.json")))
def test_example(network, name):
    install(network, name)
    check(network, *CASES[name], EVENTS if "window" not in name else RAMPS[:300])
    rules = network.api.get(f"/switches/{DPID}/rules")
    assert {each["status"] for each in rules} == {"live"}


@pytest.mark.parametrize("seconds", [0, pytest.param(60, marks=pytest.mark.slow)])
def test_no_verdict_changes_while_the_controller_is_down(network, seconds):
    """One stream of 5,050 events, over a crash of the controller and its return."""
    install(network, "5.4.10-moving-maximum")
    network.api.call(
        "POST",
        "/stats/flowentry/add",
        content=(EXAMPLES / "5.4.3-redirect-type.json").read_bytes(),
    )
    case = filtered(rising(20))
    passed = check(network, *case, RAMPS[:1000])
    network.controller.stop(kill=True)
    for at in range(1000, 4000, 500):
        passed += check(network, *case, RAMPS[at : at + 500])
        check(network, *CASES["5.4.3-redirect-type"], EVENTS)
        time.sleep(seconds / 6)
    network.controller.start()
    network.controller.wait_for_switch(DPID)
    assert passed + check(network, *case, RAMPS[4000:]) == 159
    assert network.controller.log().rstrip().endswith("is ready, after 0 changes")
