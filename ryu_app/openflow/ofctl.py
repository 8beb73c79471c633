"""Lets os-ken's ofctl helpers query a connection."""

from collections.abc import Callable
from typing import Any

from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from ryu_app.openflow import wire
from ryu_app.openflow.connection import Connection


class _Caller:
    """A datapath that answers while it sends, and raises errors that the helpers would ignore."""

    ofproto = ofp
    ofproto_parser = parser

    def __init__(self, dpid: int, connection: Connection) -> None:
        self.id = dpid
        self.waiters: dict[int, dict[int, Any]] = {}
        self._connection = connection

    def set_xid(self, msg: Any) -> None:
        msg.set_xid(0)

    def send_msg(self, msg: Any) -> None:
        msg.serialize()
        done, replies = self.waiters[self.id][0]
        request = wire.Message(msg.msg_type, bytes(msg.buf[wire.HEADER.size :]))
        for kind, body in self._connection.request(request):
            header = (ofp.OFP_VERSION, kind, wire.HEADER.size + len(body), 0)
            replies.append(parser.msg_parser(self, *header, wire.HEADER.pack(*header) + body))
        done.set()


def query(helper: Callable[..., Any], dpid: int, connection: Connection, *arguments: Any) -> Any:
    caller = _Caller(dpid, connection)
    return helper(caller, caller.waiters, *arguments)
