"""Runs os-ken apps, ours and the user's, on our connections.

os-ken does the handshake and hands events to the apps. It does not own the sockets: its threads
never notice a switch that has gone, and parse every reply, however large.
"""

import logging
import queue
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from os_ken.base import app_manager
from os_ken.controller import controller, handler, ofp_event, ofp_handler
from os_ken.lib import type_desc
from os_ken.ofproto import ofproto_parser, ofproto_protocol, oxm_fields
from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import StartupError
from ryu_app.openflow import wire
from ryu_app.openflow.connection import Connection

LOG = logging.getLogger(__name__)
MAX_BACKLOG = 10_000  # Packet-ins are dropped while the apps are this many events behind.


class Datapath(controller.Datapath):  # type: ignore[misc]
    """What an os-ken app sees of a connection."""

    def __init__(self, connection: Connection) -> None:
        ofproto_protocol.ProtocolDesc.__init__(self, ofp.OFP_VERSION)
        self.connection = connection
        self.address = connection.address
        self.id: int | None = None
        self.is_active = True
        self.state = None
        self.unreplied_echo_requests: list[int] = []
        self.ofp_brick = app_manager.lookup_service_brick(ofp_event.NAME)

    def set_xid(self, msg: Any) -> int:
        xid = self.connection.take_xids(1).start
        msg.set_xid(xid)
        return xid

    def send(self, buf: bytes, close_socket: bool = False) -> bool:
        self.connection.write(bytes(buf))
        if close_socket:
            self.connection.close(flush=True)
        return not self.connection.closed

    def close(self) -> None:
        self.connection.close()

    def greet(self) -> None:
        self.set_state(handler.HANDSHAKE_DISPATCHER)
        self.send_msg(self.ofproto_parser.OFPHello(self))

    def deliver(self, whole: bytes) -> None:
        msg = ofproto_parser.msg(self, *wire.HEADER.unpack_from(whole), whole)
        if msg:
            event = ofp_event.ofp_msg_to_ev(msg)
            self.ofp_brick.send_event_to_observers(event, self.state)
            for handle in list(self.ofp_brick.get_handlers(event, self.state)):
                handle(event)

    def bury(self) -> None:
        self.is_active = False
        self.set_state(handler.DEAD_DISPATCHER)


class Handshake(ofp_handler.OFPHandler):  # type: ignore[misc]
    """os-ken's own handler, without its listener."""

    def start(self) -> None:
        app_manager.OSKenApp.start(self)


class EvsApp(app_manager.OSKenApp):  # type: ignore[misc]
    """Hands each switch that completes the handshake to the controller."""

    OFP_VERSIONS = (ofp.OFP_VERSION,)
    connected: Callable[[int, Connection], None]

    @handler.set_ev_cls(ofp_event.EventOFPStateChange, handler.MAIN_DISPATCHER)  # type: ignore[untyped-decorator]
    def _on_ready(self, event: Any) -> None:
        self.connected(event.datapath.id, event.datapath.connection)


class _EventField(oxm_fields._Experimenter):  # type: ignore[misc]
    experimenter_id = wire.EVS_ID


def _register_event_fields() -> None:
    """Without this, os-ken discards every message that holds an event rule."""
    for name, number, size in (("e_type", 1, 32), ("e_attr1", 2, 16), ("e_attr2", 3, 16)):
        ofp.oxm_types.append(_EventField(name, number, type_desc.IntDescr(size)))
    oxm_fields.generate(ofp.__name__)


class Apps:
    def __init__(self, names: Sequence[str], connected: Callable[[int, Connection], None]) -> None:
        self._backlog: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._dropped = 0
        _register_event_fields()
        manager = app_manager.AppManager.get_instance()
        manager.load_apps([__name__])
        manager.applications_cls[__name__] = EvsApp
        for name in names:
            try:
                manager.load_apps([name])
            except Exception as error:
                raise StartupError(f"cannot load the app {name}: {error}") from error
            app = manager.applications_cls.get(name)
            if app is None:
                raise StartupError(f"{name} defines no subclass of OSKenApp")
            if app.OFP_VERSIONS and ofp.OFP_VERSION not in app.OFP_VERSIONS:
                raise StartupError(f"the app {name} does not support OpenFlow 1.3")
        manager.applications_cls[ofp_handler.__name__] = Handshake
        manager.instantiate_apps(**manager.create_contexts())
        manager.applications[EvsApp.__name__].connected = connected
        threading.Thread(target=self._dispatch, name="os-ken", daemon=True).start()

    def close(self) -> None:
        """Gives the apps a few seconds to stop."""
        stopping = threading.Thread(target=app_manager.AppManager.get_instance().close)
        stopping.start()
        stopping.join(3)

    def attach(self, connection: Connection) -> None:
        datapath = Datapath(connection)
        connection.on_message = partial(self._enqueue, datapath)
        connection.on_close = partial(self._backlog.put, datapath.bury)
        self._backlog.put(datapath.greet)

    def _enqueue(self, datapath: Datapath, whole: bytes) -> None:
        if whole[1] == ofp.OFPT_PACKET_IN and self._backlog.qsize() > MAX_BACKLOG:
            self._dropped += 1
            if self._dropped % MAX_BACKLOG == 1:
                LOG.warning("the apps are too slow: %d packet-ins dropped", self._dropped)
        else:
            self._backlog.put(partial(datapath.deliver, whole))

    def _dispatch(self) -> None:
        while True:
            job = self._backlog.get()
            try:
                job()
            except Exception:
                LOG.exception("cannot handle a message from a switch")
