"""A connection to a switch whose abilities are known."""

from collections.abc import Sequence

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import Refused
from ryu_app.openflow import bundle, wire
from ryu_app.openflow.connection import BARRIER, Connection, control_message
from ryu_app.openflow.wire import Flow, Message

_EVERY_FLOW = wire.FLOW_STATS_REQUEST.pack(ofp.OFPTT_ALL, ofp.OFPP_ANY, ofp.OFPG_ANY, 0, 0)


class Session:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.bundles = bundle.is_supported(connection)
        self.datapath: str | None = None
        self.no_events: str | None = None  # Why the switch cannot run event rules.
        try:
            hello = connection.control("hello")
        except Refused:
            self.no_events = (
                "the switch is unpatched, and event rules need the EVS build of Open vSwitch; "
                "run the one that `evs build` makes"
            )
        else:
            with wire.reading():
                self.datapath, supported = hello["datapath"], hello["supported"]
            if not supported:
                self.no_events = (
                    f"the bridge's {self.datapath} datapath cannot run event rules; "
                    "use datapath_type=netdev, without hardware offload"
                )
        # A barrier is answered before the datapath's caches follow a change.
        self.fence = BARRIER if self.no_events else control_message("sync")

    def require_events(self) -> None:
        if self.no_events:
            raise Refused(self.no_events)

    def flows(self, request: bytes = _EVERY_FLOW + wire.pack_match(b"")) -> list[Flow]:
        dump = self.connection.multipart(ofp.OFPMP_FLOW, request)
        with wire.reading():
            return list(wire.unpack_flows(dump))

    def send_each(self, messages: Sequence[Message]) -> dict[int, bytes]:
        """Makes each message live or fail on its own. Returns the errors, by index."""
        if not messages:
            return {}
        errors = self.connection.exchange([*messages, self.fence]).errors
        return {index: error for index, error in errors.items() if index < len(messages)}

    def send_together(self, messages: Sequence[Message]) -> dict[int, bytes]:
        """Makes all the messages live or none, if the switch can. Returns errors, by index."""
        if len(messages) < 2 or not self.bundles:
            return self.send_each(messages)
        held = bundle.Bundle(self.connection, messages)
        return held.check() or held.commit(self.fence)
