"""The fuzz target `controller`: what a switch sends, through a connection to those who read it.

Nothing may escape to the event loop, a request may fail only with a ControllerError, and no frame
that a host can send may cost the switch its connection."""

import asyncio
import logging
from contextlib import nullcontext, suppress
from types import SimpleNamespace

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.api import stats
from ryu_app.errors import ControllerError
from ryu_app.network import asking
from ryu_app.network.links import Links
from ryu_app.network.ports import Ports
from ryu_app.openflow import objects, probes, wire
from ryu_app.openflow.connection import Connection
from ryu_app.openflow.session import Session
from ryu_app.state.neighbors import Neighbors
from ryu_app.state.reconcile import Snapshot
from ryu_app.state.timeouts import Timeouts
from tests.fuzz.script import SEPARATOR

logging.disable()
LOOP = asyncio.new_event_loop()
LINKS = Links(
    SimpleNamespace(transaction=lambda: nullcontext(SimpleNamespace(execute=lambda _: ())))
)
PACKET_IN = bytes(16) + wire.pack_match(bytes.fromhex("80000004 00000001")) + bytes(2)


class Scripted(Connection):
    """Takes a script's next steps whenever it would wait for the switch."""

    def __init__(self, steps):
        super().__init__(lambda _: None)
        self.steps, self.is_aligned, self.session = steps, True, None
        self.connection_made(
            SimpleNamespace(
                get_extra_info=lambda _: None,
                write=lambda _: None,
                abort=lambda: self.connection_lost(None),
            )
        )
        neighbors = Neighbors(1, [], {"10.0.0.2": (None, None), "fd00::2": (None, None)})
        readers = {
            ofp.OFPT_PACKET_IN: lambda whole: (
                LINKS.read_probe(probes.unpack_packet_in(whole)[1]) or neighbors.hear(self, whole)
            ),
            ofp.OFPT_FLOW_REMOVED: Timeouts().hear,
            ofp.OFPT_PORT_STATUS: Ports().hear,
            ofp.OFPT_EXPERIMENTER: lambda whole: asking.read_note(1, whole),
        }
        self.on_message = lambda whole: readers.get(whole[1], len)(whole)

    def write(self, data):
        pass

    def finish(self, exchange):
        while not exchange.ended.is_set():
            self.take_step(exchange.xids[-1])
        return super().finish(exchange)

    def deliver(self, kind, body, xid=0):
        self.data_received(wire.HEADER.pack(ofp.OFP_VERSION, kind, 8 + len(body), xid) + body)

    def take_step(self, awaited=None):
        if (step := next(self.steps, None)) is None:
            self.connection_lost(None)
            return
        letter, number, rest = step[:1], int.from_bytes(step[1:2]), step[2:]
        if letter == b"B":
            self.is_aligned = False
            self.data_received(step[1:])
        elif letter in b"MR":
            self.deliver(number, rest, awaited if letter == b"R" and awaited else 0)
        elif letter == b"F":
            self.deliver(ofp.OFPT_PACKET_IN, PACKET_IN + step[1:])
            assert not (self.closed and self.is_aligned)
        elif letter == b"Q" and not awaited:
            with suppress(ControllerError):
                self.ask(number)

    def ask(self, number):
        switch = SimpleNamespace(dpid=1, entries={}, online=lambda: self.session)
        if number == 0:
            self.session = Session(self)
        elif number == 1:
            objects.digests(self, "program")
        elif number == 2:
            Ports().fetch(self)
        elif self.session:
            readers = [
                lambda: Snapshot.take(self.session),
                lambda: stats.list_flows(switch, {}),
                lambda: stats.describe_groups(switch),
            ]
            readers[number % 3]()


async def _run(data):
    connection = Scripted(iter(data[: wire.MAX_BODY].split(SEPARATOR)))
    while not connection.closed:
        connection.take_step()


def run(data):
    LOOP.run_until_complete(_run(data))
