"""The switches that the controller knows."""

import logging
import threading
import time

from ryu_app.config import Config
from ryu_app.errors import Conflict, NotFound
from ryu_app.openflow.connection import Connection
from ryu_app.state.store import Store
from ryu_app.state.switch import Hooks, Switch
from ryu_app.state.upkeep import Upkeep

LOG = logging.getLogger(__name__)


class Controller:
    def __init__(self, config: Config, store: Store, hooks: Hooks) -> None:
        self.config = config
        self.store = store
        self._hooks = hooks
        self._lock = threading.Lock()
        self._switches = {
            dpid: Switch(dpid, store, config, seen) for dpid, seen in store.switches().items()
        }

    def switches(self) -> list[Switch]:
        """Returns every switch that has ever connected and was not forgotten."""
        return list(self._switches.values())

    def connected(self) -> list[Switch]:
        return [switch for switch in self.switches() if switch.session and switch.ready]

    def switch(self, dpid: int) -> Switch:
        if switch := self._switches.get(dpid):
            return switch
        others = ", ".join(str(each.dpid) for each in self.connected()[:8])
        hint = f"connected: {others}" if others else "no switch is connected; try `evs doctor`"
        raise NotFound(f"there is no switch {dpid}; {hint}")

    def attach(self, dpid: int, connection: Connection) -> None:
        """Takes on a switch that has completed the handshake, in a thread of its own."""
        with self._lock:
            if dpid not in self._switches:
                self.store.mark_seen(dpid, time.time())
                self._switches[dpid] = Switch(dpid, self.store, self.config, 0.0)
            switch = self._switches[dpid]
            previous, switch.connection = switch.connection, connection
        if previous and not previous.closed:
            LOG.warning("switch %d connected again; closing its other connection", dpid)
            previous.close()
        Upkeep(switch, connection, self._hooks).start()

    def forget(self, dpid: int) -> None:
        switch = self.switch(dpid)
        with switch.lock, self._lock:
            if switch.session:
                raise Conflict(f"switch {dpid} is connected; disconnect it first")
            self.store.forget(dpid)
            self._switches.pop(dpid, None)
