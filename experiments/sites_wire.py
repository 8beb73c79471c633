"""OpenFlow connections to a rig's switches, for coordinators that run in step with the readings."""

import json
import selectors
import socket
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from typing import NamedTuple, Self

from os_ken.ofproto import ofproto_v1_3 as ofp

from evs_tools.errors import EvsError
from experiments.sites_rig import Sites
from ryu_app.network import asking
from ryu_app.network.asking import Answer, Note
from ryu_app.openflow import wire
from ryu_app.openflow.connection import control_message
from ryu_app.openflow.wire import Message

_FENCE = control_message("hello")  # Its reply follows every note that came before it.
_PATIENCE = 30.0  # Seconds.


class Wires:
    """Counts every message to and from each statement. Its own fences only keep the steps apart."""

    def __init__(self, sites: Sites) -> None:
        self.n_sent: Counter[str] = Counter()
        self.n_received: Counter[str] = Counter()
        self.notes: defaultdict[str, list[Note]] = defaultdict(list)
        self._sites = sites
        self._sockets: dict[int, socket.socket] = {}
        self._buffers = dict.fromkeys(sites.dpids, b"")
        self._answers: dict[int, Answer] = {}

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._selector = stack.enter_context(selectors.DefaultSelector())
            for dpid in self._sites.dpids:
                each = self._sockets[dpid] = stack.enter_context(socket.socket(socket.AF_UNIX))
                each.connect(str(self._sites.switch.rundir / f"s{dpid}.mgmt"))
                self._selector.register(each, selectors.EVENT_READ, dpid)
                self._send(dpid, Message(ofp.OFPT_HELLO, b""), asking.LISTEN, _FENCE)
            self._await(self._sockets.keys())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _send(self, dpid: int, *messages: Message) -> None:
        self._sockets[dpid].sendall(
            b"".join(
                wire.HEADER.pack(ofp.OFP_VERSION, kind, wire.HEADER.size + len(body), 1) + body
                for kind, body in messages
            )
        )

    def _take(self, dpid: int, whole: bytes) -> None:
        if whole[1] == ofp.OFPT_ECHO_REQUEST:
            self._send(dpid, Message(ofp.OFPT_ECHO_REPLY, whole[wire.HEADER.size :]))
        elif whole[1] != ofp.OFPT_EXPERIMENTER:
            return
        elif note := asking.read_note(dpid, whole):
            self.n_received[note.statement] += 1
            self.notes[note.statement].append(note)
        elif "error" in (answer := json.loads(whole[wire.HEADER.size + wire.EXPERIMENTER.size :])):
            raise EvsError(f"switch {dpid} refused a question: {answer['error']}")
        else:
            self._answers[dpid] = answer

    def read(self, timeout: float = 0) -> bool:
        """Takes in what has come. Tells whether there was anything."""
        for key, _ in (ready := self._selector.select(timeout)):
            if not (more := self._sockets[key.data].recv(1 << 20)):
                raise EvsError("the switch has gone")
            data = self._buffers[key.data] + more
            while len(data) >= (length := max(int.from_bytes(data[2:4]), wire.HEADER.size)):
                self._take(key.data, data[:length])
                data = data[length:]
            self._buffers[key.data] = data
        return bool(ready)

    def _await(self, dpids: Collection[int]) -> dict[int, Answer]:
        while len(self._answers) < len(dpids):
            if not self.read(_PATIENCE):
                raise EvsError("a switch does not answer")
        answers, self._answers = self._answers, {}
        return answers

    def tell(self, name: str, texts: Mapping[int, str]) -> None:
        self.n_sent[name] += len(texts)
        for dpid, text in texts.items():
            self._send(dpid, asking.question(name, text, quiet=True), _FENCE)
        self._await(texts.keys())

    def ask(self, name: str, texts: Mapping[int, str]) -> dict[int, Answer]:
        self.n_sent[name] += len(texts)
        self.n_received[name] += len(texts)
        for dpid, text in texts.items():
            self._send(dpid, asking.question(name, text))
        return self._await(texts.keys())


class Line(NamedTuple):
    """The channel of one statement's coordinator."""

    wires: Wires
    name: str

    def tell(self, texts: Mapping[int, str]) -> None:
        self.wires.tell(self.name, texts)

    def ask(self, texts: Mapping[int, str]) -> dict[int, Answer]:
        return self.wires.ask(self.name, texts)

    def receive(self, timeout: float = 0) -> list[Note]:
        return self.wires.notes.pop(self.name, [])
