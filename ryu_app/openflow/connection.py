"""One switch's OpenFlow connection.

Its socket is served by the listener's event loop. Any other thread may send, and wait for replies.
"""

import asyncio
import json
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, cast

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import Refused, Unavailable
from ryu_app.openflow import refusals, wire
from ryu_app.openflow.wire import Message

LOG = logging.getLogger(__name__)

TIMEOUT = 30.0  # Seconds that a switch may stay silent while it owes a reply.
BARRIER = Message(ofp.OFPT_BARRIER_REQUEST, b"")
_CONTROL_REQUEST = wire.EXPERIMENTER.pack(wire.EVS_ID, 0)
_CONTROL_PART = wire.EXPERIMENTER.pack(wire.EVS_ID, 2)
_UNSOLICITED = {
    ofp.OFPT_HELLO,
    ofp.OFPT_PACKET_IN,
    ofp.OFPT_FLOW_REMOVED,
    ofp.OFPT_PORT_STATUS,
}


def control_message(command: str, data: bytes = b"", **arguments: Any) -> Message:
    request = json.dumps({"command": command, **arguments}).encode()
    return Message(ofp.OFPT_EXPERIMENTER, _CONTROL_REQUEST + request + (data and b"\0" + data))


def control_reply(parts: Sequence[Message]) -> dict[str, Any]:
    text = b"".join(part.body[wire.EXPERIMENTER.size :] for part in parts)
    with wire.reading():
        return {**json.loads(text.decode(errors="replace"))}


class Exchange:
    """Messages sent together. It ends with the answer to the last of them."""

    def __init__(self, xids: range) -> None:
        self.xids = xids
        self.replies: list[Message] = []  # To the last message.
        self.errors: dict[int, bytes] = {}  # By the index of the message that caused each.
        self.complete = False
        self.ended = threading.Event()

    def receive(self, xid: int, message: Message) -> None:
        last = xid == self.xids[-1]
        if message.type == ofp.OFPT_ERROR:
            self.errors.setdefault(xid - self.xids.start, message.body)
        elif last:
            self.replies.append(message)
            if message.type == ofp.OFPT_MULTIPART_REPLY:
                last = not message.body[3] & ofp.OFPMPF_REPLY_MORE
            elif message.type == ofp.OFPT_EXPERIMENTER:
                last = not message.body.startswith(_CONTROL_PART)
        if last:
            self.complete = True
            self.ended.set()


class Connection(asyncio.Protocol):
    def __init__(self, opened: Callable[["Connection"], None]) -> None:
        self.address: tuple[str, int] = ("", 0)
        self.closed = False
        self.heard = time.monotonic()
        # Both are called on the event loop, and must not block. The first gets each whole message
        # that is not a reply to an exchange.
        self.on_message: Callable[[bytes], None] = lambda _: None
        self.on_close: Callable[[], None] = lambda: None
        self._opened = opened
        self._loop = asyncio.get_running_loop()
        self._buffer = b""
        self._lock = threading.Lock()
        self._next_xid = 1
        self._exchanges: list[Exchange] = []

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.address = (transport.get_extra_info("peername") or self.address)[:2]
        self._opened(self)

    def connection_lost(self, exc: Exception | None) -> None:
        with self._lock:
            self.closed = True
            for exchange in self._exchanges:
                exchange.ended.set()
        self.on_close()

    def data_received(self, data: bytes) -> None:
        self.heard = time.monotonic()
        try:
            with wire.reading():
                self._buffer = self._receive_all(self._buffer + data)
        except Unavailable as error:
            LOG.warning("%s: %s", self.address[0], error)
            self._transport.abort()

    def _receive_all(self, data: bytes) -> bytes:
        """Returns the start of a message that is not yet whole."""
        at = 0
        while len(data) - at >= wire.HEADER.size:
            version, kind, length, xid = wire.HEADER.unpack_from(data, at)
            if length < wire.HEADER.size or (version != ofp.OFP_VERSION and kind > ofp.OFPT_ERROR):
                raise Unavailable("the switch does not speak OpenFlow 1.3")
            if len(data) - at < length:
                break
            self._receive(kind, xid, data[at : at + length])
            at += length
        return data[at:]

    def _receive(self, kind: int, xid: int, whole: bytes) -> None:
        if kind == ofp.OFPT_ECHO_REQUEST:
            self._transport.write(whole[:1] + bytes([ofp.OFPT_ECHO_REPLY]) + whole[2:])
            return
        if kind not in _UNSOLICITED:
            for exchange in self._exchanges:
                if xid in exchange.xids:
                    exchange.receive(xid, Message(kind, whole[wire.HEADER.size :]))
                    return
        self.on_message(whole)

    def close(self, flush: bool = False) -> None:
        self._loop.call_soon_threadsafe(self._transport.close if flush else self._transport.abort)

    def write(self, data: bytes) -> None:
        self._loop.call_soon_threadsafe(self._write, data)

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def take_xids(self, count: int) -> range:
        with self._lock:
            first = self._next_xid if self._next_xid + count < 2**32 else 1
            self._next_xid = first + count
        return range(first, first + count)

    def send(self, message: Message) -> None:
        """Sends a message and forgets it."""
        self.write(_frame(message, self.take_xids(1).start))

    def start(self, messages: Sequence[Message], bundle: bytes = b"") -> Exchange:
        """Sends messages, the last of which must be one that gets a reply.

        With `bundle`, all but the last go inside experimenter messages that begin with it.
        """
        exchange = self.listen(self.take_xids(len(messages)))
        frames = list(map(_frame, messages, exchange.xids))
        if bundle:
            frames[:-1] = [
                _frame((ofp.OFPT_EXPERIMENTER, bundle + frame), xid)
                for frame, xid in zip(frames[:-1], exchange.xids, strict=False)
            ]
        self.write(b"".join(frames))
        return exchange

    def listen(self, xids: range) -> Exchange:
        """Collects the answers with these xids, until the exchange ends."""
        exchange = Exchange(xids)
        with self._lock:
            # Replaced, never changed in place, since the event loop reads it without the lock.
            self._exchanges = [exchange, *(e for e in self._exchanges if not e.ended.is_set())]
            if self.closed:
                exchange.ended.set()
        return exchange

    def finish(self, exchange: Exchange) -> Exchange:
        while not exchange.ended.wait(TIMEOUT):
            if time.monotonic() - self.heard >= TIMEOUT or not self._is_answering(exchange):
                self.close()
                raise Unavailable(f"the switch did not answer within {TIMEOUT:.0f} seconds")
        if not exchange.complete:
            raise Unavailable("the switch disconnected")
        return exchange

    def _is_answering(self, exchange: Exchange) -> bool:
        """Tells a long answer from none, on a connection that carries other traffic."""
        before = len(exchange.replies)
        return exchange.ended.wait(TIMEOUT) or len(exchange.replies) > before

    def exchange(self, messages: Sequence[Message]) -> Exchange:
        return self.finish(self.start(messages))

    def request(self, *messages: Message) -> list[Message]:
        """Returns the replies to the last message. Raises Refused if any message fails."""
        exchange = self.exchange(messages)
        for error in exchange.errors.values():
            raise Refused(f"the switch refused the request: {refusals.explain(error)}")
        return exchange.replies

    def multipart(self, kind: int, body: bytes = b"") -> bytes:
        request = Message(ofp.OFPT_MULTIPART_REQUEST, wire.MULTIPART.pack(kind, 0) + body)
        return b"".join(reply.body[wire.MULTIPART.size :] for reply in self.request(request))

    def control(self, command: str, data: bytes = b"", **arguments: Any) -> dict[str, Any]:
        """Runs one of the patched switch's control commands."""
        reply = control_reply(self.request(control_message(command, data, **arguments)))
        if "error" in reply:
            raise Refused(f"the switch refused {command}: {reply['error']}")
        return reply


def _frame(message: tuple[int, bytes], xid: int) -> bytes:
    kind, body = message
    return wire.HEADER.pack(ofp.OFP_VERSION, kind, wire.HEADER.size + len(body), xid) + body
