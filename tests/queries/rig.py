"""Runs queries in a real switch, on a clock that the test sets."""

import json
from itertools import groupby

from evs_tools import frames
from evs_tools.process import wait_for
from evs_tools.replay import IN, Clock, Replay
from ryu_app.queries.compiler import compile_module
from tests.switch.bridge import n_received

EPOCH = 1_800_000_000  # A whole hour.
SOURCE = "10.1.1.3:9877"
HEAD = f"""
CREATE SOURCE TEMP (celsius FLOAT, sensor TEXT) FORMAT EVNT AT '{SOURCE}';
CREATE STREAM out AT '10.1.1.1:1001';
CREATE STREAM other AT '10.1.1.1:1002';
"""


def nanoseconds(seconds):
    return EPOCH * 10**9 + round(seconds * 1000) * 10**6


def frame(event, source=1000, destination=9877, src="10.1.1.2", dst="10.1.1.3"):
    """`event` is a whole payload as bytes, or a native event such as "TEMP,80"."""
    payload = event if isinstance(event, bytes) else f"EVNT,{event}".encode()
    return frames.udp(payload, source, destination, v6=":" in src, src=src, dst=dst)


class Rig:
    """Times are seconds after EPOCH. `out` has what each stream got; None is the way on."""

    def __init__(self, replay: Replay):
        self.replay, self.switch = replay, replay.switch
        self.out = {}

    def start(self, text, head=HEAD, at=0, flows=()):
        """Starts afresh, with `text` as the only queries."""
        self.replay.load([])
        self.replay.set_clock(nanoseconds(at), Clock.START)
        self.replay.sent()
        self.out = {}
        self.apply(text, head, flows)
        return self

    def apply(self, text, head=HEAD, flows=(), observes=False):
        self.module = compile_module("test", head + text, observes)
        self.replay.load([self.module], flows)
        self.settle()

    def _keep(self, events):
        for event in events:
            self.out.setdefault(event.stream, []).append(event)

    def advance(self, seconds, how=Clock.ADVANCE):
        self.replay.set_clock(nanoseconds(seconds), how)
        self._keep(self.replay.collect())
        return self

    def settle(self, how=Clock.ADVANCE):
        """Collects what is due, with no time passing."""
        return self.advance(-EPOCH, how)

    def end(self):
        return self.settle(Clock.END)

    def feed(self, timed_frames):
        """Receives the frames one at a time."""
        self._keep(self.replay.feed((nanoseconds(time), each) for time, each in timed_frames))
        return self

    def feed_batches(self, timed_frames):
        """Receives the frames of each moment at a port, in batches."""
        n_sent = self._n_received()
        for time, group in groupby(timed_frames, key=lambda each: each[0]):
            self.advance(time)
            packets = [each.hex() for _, each in group]
            for at in range(0, len(packets), 32):
                self.switch.appctl("netdev-dummy/receive", f"p{IN}", *packets[at : at + 32])
            # The port only queues them, so the clock could move on before they are received.
            n_sent += len(packets)
            wait_for(lambda n=n_sent: self._n_received() >= n, "the switch to take a batch")
        return self.settle()

    def _n_received(self):
        return n_received(self.switch.appctl("dpif-netdev/pmd-stats-show"))

    def send(self, *events, at=0, **addresses):
        return self.feed_batches((at, frame(event, **addresses)) for event in events)

    def texts(self, stream="out"):
        """Returns the payloads that a stream has got, without "EVNT,"."""
        return [each.payload.decode().removeprefix("EVNT,") for each in self.out.get(stream, [])]

    def objects(self, stream="out"):
        return [json.loads(each.payload) for each in self.out.get(stream, [])]

    def rows(self, *names, stream="out"):
        """Returns some values of each derived event, with a window's bounds after EPOCH."""
        return [
            tuple(round(each[n] - EPOCH, 3) if n.startswith("window_") else each[n] for n in names)
            for each in self.objects(stream)
        ]

    def counters(self, number=0):
        """Returns those of a statement."""
        name = self.module.statements[number].name
        return next(each for each in self.replay.counters()["statements"] if each["name"] == name)
