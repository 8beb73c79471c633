"""A million back-to-back events through DPDK ports, with the default caches."""

import collections
import itertools
import re
import threading
from contextlib import contextmanager

import pytest

from evs_tools import frames, pmd
from evs_tools.process import wait_for
from experiments.dpdk_rig import BRIDGE, DpdkRig
from tests.engine import oracle
from tests.switch.bridge import events, gates

N = 1_000_000
MAX_TYPES = 262144
WINDOW = "set_win:200000,win_max:20"


@pytest.fixture(scope="module")
def stream():
    """Frames from eight senders, and the events in them."""
    payloads = oracle.random_payloads(N, seed=2)
    packets = [frames.udp(p, source=1 + i * i // 5 % 8) for i, p in enumerate(payloads)]
    return packets, [*map(oracle.parse, payloads)]


class Replay:
    """Plays captures once into ports 1, 3, ..., and collects what leaves by the next port."""

    def __init__(self, rig):
        self.rig = rig
        self.switch = rig.switch

    def __call__(self, flows, *captures, meanwhile=None):
        self.rig.set_flows(flows)
        ports = range(1, 2 * len(captures), 2)
        total = sum(len(frames.unpack_records(capture)) for capture in captures)
        # A new port is polled before the bridge knows it, and loses those packets. So each starts
        # with an empty capture, and reads the real one when a new setting restarts it.
        additions, restarts = [], []
        for port, core in zip(ports, self.rig.cores, strict=True):
            self._path(port).write_bytes(frames.pcap([]))
            pinned = f"other_config:pmd-rxq-affinity=0:{core}"
            additions += self.rig.port(port, "net_pcap", f"rx_pcap={self._path(port)}", pinned)
            additions += self.rig.port(port + 1, "net_pcap", f"tx_pcap={self._path(port + 1)}")
            restarts += ["--", "set", "Interface", f"p{port}", "options:n_rxq_desc=1024"]
        self.switch.vsctl(*additions)
        self.switch.appctl("evs/sync", BRIDGE)
        for port, capture in zip(ports, captures, strict=True):
            self._path(port).unlink()
            self._path(port).write_bytes(capture)

        with _repeating(meanwhile):
            self.switch.vsctl(*restarts)
            wait_for(lambda: self._received() == total, "the captures to be read")
        self.flows = re.findall(".*actions:.*", self.switch.appctl("dpctl/dump-flows"))
        for port in [*ports, *(port + 1 for port in ports)]:
            self.switch.vsctl("del-port", f"p{port}")
        outputs = [frames.unpack_records(self._path(port + 1).read_bytes()) for port in ports]
        return [sorted(map(oracle.position, output)) for output in outputs]

    def _path(self, port):
        return self.switch.rundir / f"p{port}.pcap"

    def _received(self):
        return sum(thread.packets for thread in pmd.work(self.switch))


@contextmanager
def _repeating(function):
    """Calls `function` over and over in another thread."""
    stop, rounds = threading.Event(), []

    def repeat():
        while not stop.is_set():
            function()
        rounds.append("ended well")

    thread = threading.Thread(target=repeat)
    if function:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        if function:
            thread.join()
            assert rounds


@pytest.fixture
def replay(dpdk_build, request):
    with DpdkRig(dpdk_build, n_threads=getattr(request, "param", 1)) as rig:
        yield Replay(rig)


@pytest.fixture(scope="module")
def capture(stream):
    return frames.pcap(stream[0])


def per_sender(gate):
    """One rule with `gate`, which each sender reaches by a datapath flow of its own."""
    senders = [f"udp,tp_src={port},actions=resubmit(,1)" for port in range(1, 9)]
    outputs = [f"table=2,in_port={port},actions=output:{port + 1}" for port in (1, 3)]
    return [*senders, f"table=1,actions={gate},resubmit(,2)", *outputs]


@pytest.mark.parametrize(
    ("match", "selects"),
    [
        ("e_type=TEMP", lambda e: e.type == b"TEMP"),
        (f"e_type={oracle.LONG}1", lambda e: e.type == f"{oracle.LONG}1".encode()),
        ("e_attr1=80", lambda e: e.attr1 == 80),
        ("e_attr2=79.999", lambda e: e.attr2 == 79.999),
        ("e_type=T,e_attr1=80,e_attr2=80", lambda e: e == (b"T", 80, 80)),
    ],
)
def test_fields(replay, stream, capture, match, selects):
    expected = [i for i, event in enumerate(stream[1]) if event and selects(event)]
    assert 0 < len(expected) < N
    assert replay([f"udp,{match},actions=output:2"], capture) == [expected]


@pytest.mark.parametrize(
    "gate", ["set_max:80", "set_min:80", *(f"attr_cmp:{m}" for m in range(3)), "mov_max:20", WINDOW]
)
def test_gates(replay, stream, capture, gate):
    assert replay(per_sender(gate), capture) == [oracle.passing(gate, stream[1])]
    (report,) = gates(replay.switch)
    assert report.items() >= oracle.counts(gate, stream[1]).items()


def disturb(switch, actions, *commands):
    """Returns a function that revalidates, traces and runs `commands`."""
    numbers = itertools.count()

    def once():
        number = next(numbers) % 50
        switch.ofctl("add-flow", BRIDGE, f"table=2,priority=0,udp,e_attr1={number},actions=drop")
        switch.ofctl("--strict", "mod-flows", BRIDGE, f"table=1,actions={actions},resubmit(,2)")
        switch.appctl("ofproto/trace", BRIDGE, "in_port=1", events("TEMP,1e9", source=1)[0].hex())
        for command in commands:
            switch.appctl(command)

    return once


def test_while_flows_are_revalidated_and_traced(replay, stream, capture):
    delivered = replay(per_sender(WINDOW), capture, meanwhile=disturb(replay.switch, WINDOW))
    assert delivered == [oracle.passing(WINDOW, stream[1])]


def test_while_flows_are_purged_too(replay, stream, capture):
    """Open vSwitch drops the packets that miss during a purge. To tell that from a verdict,
    each event is sent out before the gate as well."""
    actions = f"output:2,{WINDOW}"
    purge = disturb(replay.switch, actions, "revalidator/purge")
    copies = collections.Counter(*replay(per_sender(actions), capture, meanwhile=purge))
    arrived = [*copies]
    lost = int(replay.switch.appctl("coverage/read-counter", "datapath_drop_lock_error"))
    assert len(arrived) + lost == N
    assert len(arrived) > N / 100

    expected = oracle.passing(WINDOW, [stream[1][i] for i in arrived])
    assert [i for i in arrived if copies[i] == 2] == [arrived[i] for i in expected]


def numbered(payloads):
    return frames.pcap(events(*(f"{payload},,{i}" for i, payload in enumerate(payloads)), source=1))


def test_datapath_flows_do_not_grow_with_the_data(replay):
    values = [f"TEMP,{i}" for i in range(100_000)]
    types = [f"U{i},{i % 100}" for i in range(100_000)]
    assert replay(["udp,e_type=TEMP,e_attr1=80,actions=output:2"], numbered(values + types)) == [
        [80]
    ]
    print(f"{len(replay.flows)} datapath flows")
    assert 0 < len(replay.flows) <= 4


def test_a_full_table_suppresses_nothing(replay):
    payloads = [f"T{i},50" for i in range(MAX_TYPES)] + ["new,50", "new,30", "new,19", "T7,49"]
    assert replay(["actions=mov_max:20,output:2"], numbered(payloads)) == [[*range(MAX_TYPES + 2)]]
    (gate,) = gates(replay.switch)
    assert (gate["n_types"], gate["untracked"]) == (MAX_TYPES, 2)


def test_each_event_meets_the_old_rules_or_the_new(replay, stream, capture):
    """Both sets of rules pass exactly the TEMP events, but only one of them names that type."""
    others = {name for name in oracle.TYPES if name != "TEMP"}
    by_name = ["udp,e_type=TEMP,actions=output:2"]
    by_exclusion = [f"udp,e_type={n},actions=drop" for n in others] + ["priority=0,actions=2"]
    versions = itertools.cycle([by_exclusion, by_name])

    def swap():
        text = "\n".join(["delete", *next(versions)])
        replay.switch.ofctl("--bundle", "add-flows", BRIDGE, "-", input=text)

    (delivered,) = replay(by_name, capture, meanwhile=swap)
    expected = [i for i, event in enumerate(stream[1]) if event and event.type == b"TEMP"]
    assert [i for i in delivered if stream[1][i]] == expected


@pytest.mark.parametrize("replay", [2], indirect=True)
@pytest.mark.parametrize("gate", ["mov_max:20", WINDOW])
def test_two_threads_with_types_of_their_own(replay, stream, gate):
    halves = [], []
    for packet, event in zip(*stream, strict=True):
        halves[bool(event) and event.type == b"TEMP"].append(packet)
    first, second = replay(per_sender(gate), *map(frames.pcap, halves))
    assert sorted(first + second) == oracle.passing(gate, stream[1])
    assert gates(replay.switch)[0].items() >= oracle.counts(gate, stream[1]).items()


@pytest.mark.parametrize("replay", [2], indirect=True)
def test_two_threads_with_one_threshold(replay):
    """Some interleaving of the two streams must explain every verdict."""
    streams = [
        [2 * (i - i * 7919 % 11) + side for i in range(100, 100 + N // 2)] for side in (0, 1)
    ]
    captures = [numbered(f"T,{value}" for value in values) for values in streams]
    delivered = replay(per_sender("mov_max:0"), *captures)

    # A dropped event is taken as soon as the threshold explains it, and otherwise the lower
    # of the two that passed, since taking the higher would rule the lower out.
    pending = [
        [(value, i in passed) for i, value in enumerate(values)][::-1]
        for values, passed in zip(streams, map(set, delivered), strict=True)
    ]
    threshold = 0
    while heads := [events for events in pending if events]:
        possible = [h for h in heads if (h[-1][0] >= threshold) == h[-1][1]]
        assert possible, (threshold, [head[-1] for head in heads])
        value, passed = min(possible, key=lambda head: head[-1][::-1]).pop()
        threshold = value if passed else threshold

    (report,) = gates(replay.switch)
    assert report["passed"] == sum(map(len, delivered)) == N - report["dropped"]
    assert report["state"] == [{"type": "T", "threshold": str(threshold)}]
