"""The thread that looks after a switch for the length of one connection."""

import logging
import threading
import time

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import ControllerError
from ryu_app.openflow.connection import BARRIER, Connection
from ryu_app.openflow.session import Session
from ryu_app.state.switch import Hooks, Switch

LOG = logging.getLogger(__name__)

TICK = 1.0  # Seconds between probes of hosts, and between checks of timeouts.
QUIET = 10.0  # Seconds of silence after which the switch is asked for a sign of life.


class Upkeep(threading.Thread):
    def __init__(self, switch: Switch, connection: Connection, hooks: Hooks) -> None:
        super().__init__(name=f"switch-{switch.dpid}")
        self._switch, self._connection, self._hooks = switch, connection, hooks
        self._wake = threading.Event()
        self._pass_on, connection.on_message = connection.on_message, self._hear

    def run(self) -> None:
        dpid = self._switch.dpid
        try:
            session = Session(self._connection)
            count = self._switch.connect(session, self._hooks)
            LOG.info("switch %d is ready, after %d changes", dpid, count)
            self._maintain(session)
        except ControllerError as error:
            if not self._connection.closed:
                LOG.error("switch %d: %s", dpid, error)
        finally:
            self._connection.close()
            LOG.warning("switch %d disconnected", dpid)

    def _hear(self, whole: bytes) -> None:
        neighbors = self._switch.neighbors
        if whole[1] == ofp.OFPT_PACKET_IN and neighbors.hear(self._connection, whole):
            if neighbors.has_moved:
                self._wake.set()
            return
        if whole[1] == ofp.OFPT_FLOW_REMOVED and self._switch.timeouts.hear(whole):
            self._wake.set()
        self._pass_on(whole)

    def _maintain(self, session: Session) -> None:
        switch, due = self._switch, 0.0
        while not self._connection.closed:
            with switch.lock:
                if switch.session is not session:
                    return
                switch.forget_expired()
                switch.follow_moves(session, self._hooks)
                if time.monotonic() >= due:
                    due = time.monotonic() + TICK
                    switch.tick(session)
            if time.monotonic() - self._connection.heard > QUIET:
                self._connection.request(BARRIER)
            self._wake.wait(due - time.monotonic())
            self._wake.clear()
