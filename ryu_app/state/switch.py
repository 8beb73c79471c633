"""One switch: its stored entries, and the changes to them while it is connected."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.config import Config
from ryu_app.errors import Conflict, NotFound, Refused, Unavailable
from ryu_app.openflow import refusals
from ryu_app.openflow.bundle import Bundle
from ryu_app.openflow.connection import Connection
from ryu_app.openflow.session import Session
from ryu_app.openflow.wire import Message
from ryu_app.rules.compiler import Mod
from ryu_app.rules.program import Target
from ryu_app.state import entries, reconcile
from ryu_app.state.entries import DEFAULT_FLOW, DEFAULT_KEY, Changes
from ryu_app.state.helpers import is_helper
from ryu_app.state.neighbors import Need, Neighbors
from ryu_app.state.store import Store
from ryu_app.state.timeouts import Timeouts

LOG = logging.getLogger(__name__)

Hook = Callable[["Switch", Session], None]


class Hooks(NamedTuple):
    """What extensions do on a switch. Each runs under its lock."""

    prepare: Sequence[Hook] = ()
    ready: Sequence[Hook] = ()
    hosts_moved: Sequence[Hook] = ()


class Switch:
    """`lock` is held for each change. A method that takes a session, or forgets, needs it."""

    def __init__(self, dpid: int, store: Store, config: Config, seen: float) -> None:
        self.dpid = dpid
        self.lock = threading.RLock()
        self.entries: dict[bytes, Mod] = {}
        self.refused: dict[bytes, str] = {}  # Stored entries that the switch would not take back.
        self.neighbors = Neighbors(dpid, config.gateways, store.neighbors(dpid))
        self.timeouts = Timeouts()
        self.faults: dict[str, str] = {}  # What an extension could not install, by its name.
        self.connection: Connection | None = None  # The latest, even before it has a session.
        self.ready = False  # The hooks have run on this connection.
        self.connections = 0
        self.corrections = 0
        self.store = store
        self._default_flow = config.default_flow
        self._seen = seen
        self._session: Session | None = None
        self._helpers: dict[bytes, bytes] = {}  # Those on the switch, by key.
        self._remember(dict(store.entries(dpid)))

    @property
    def session(self) -> Session | None:
        """The session, once the switch holds what it should."""
        session = self._session
        return session if session and not session.connection.closed else None

    def online(self) -> Session:
        if session := self.session:
            return session
        raise NotFound(f"switch {self.dpid} is not connected")

    def control(self, command: str, data: bytes = b"", **arguments: Any) -> dict[str, Any]:
        """Runs one of the patched switch's control commands."""
        session = self.online()
        session.require_events()
        return session.connection.control(command, data, **arguments)

    def apply(self, mods: Sequence[Mod], durable: bool = True) -> list[str]:
        """Makes all of `mods` stored and live, or none. Returns warnings about redirects.

        Flows that are made anew on each connection need not be `durable`."""
        with self.lock:
            session = self.online()
            if session.no_events and any(mod.events for mod in mods):
                raise Refused(session.no_events)
            if len(mods) > 1 and not session.bundles:
                raise Refused("the switch has no bundles, so it cannot apply a batch atomically")
            redirects = [mod for mod in mods if mod.redirects]
            try:
                self._find_hosts(session, self.neighbors.needs(redirects))
                self._transact(session, mods, durable)
            finally:
                if self.session and (self._helpers or redirects):
                    self._tidy_neighbors(session)
            return self.neighbors.complaints(hop for hop, _ in self.neighbors.needs(redirects))

    def follow(
        self, owner: str, hosts: Iterable[Need], session: Session | None = None
    ) -> list[str]:
        """Sets the hosts whose MAC addresses an extension needs. Returns warnings about them.

        A `prepare` hook has to pass its session."""
        needs = [(self.neighbors.next_hop(Target(ip, None)), vlan) for ip, vlan in hosts]
        addresses = [address for address, _ in needs]
        with self.lock:
            self._find_hosts(session or self.online(), needs)
            self.neighbors.track(owner, addresses)
            if current := self.session:
                self._tidy_neighbors(current)
            return self.neighbors.complaints(addresses)

    def mac_of(self, ip: str) -> bytes | None:
        """Returns the MAC address of a followed host, or of its gateway."""
        host = self.neighbors.hosts.get(self.neighbors.next_hop(Target(ip, None)))
        return host.mac if host else None

    def _find_hosts(self, session: Session, needs: Iterable[Need]) -> None:
        if new := self.neighbors.want(needs):
            self._update_helpers(session)
            self.neighbors.resolve(session.connection, new)
            self._update_helpers(session)
            self.store.save_neighbors(self.dpid, self.neighbors.places())

    def _plan(self, mods: Sequence[Mod]) -> tuple[Changes, list[Message]]:
        """Returns what `mods` change in the store, and the messages that do the same."""
        now = time.time()
        plan = entries.Plan(self.entries, mods, now)
        changes, restate = plan.changes, plan.revisited
        for key in changes.keys() & self.entries.keys():
            old = self.entries[key]
            if old.owner not in ("api", "default", mods[0].owner):
                if any(not entries.is_sweeping(m) and entries.key_of(m) == key for m in mods):
                    raise Conflict(f"rule {entries.rule_id(key)} belongs to {old.owner}")
                changes[key] = old
                restate.add(key)
        if self._default_flow and changes.get(DEFAULT_KEY, DEFAULT_FLOW) is None:
            changes[DEFAULT_KEY] = DEFAULT_FLOW
            restate.add(DEFAULT_KEY)
        messages = [Message(mod.type, self._body(mod)) for mod in mods]
        for key in restate:
            mod = changes[key]
            messages.append(
                reconcile.restoration(mod, self._body(mod), now) if mod else entries.removal(key)
            )
        if self._helpers and any(map(entries.is_sweeping, mods)):
            messages += [Message(ofp.OFPT_FLOW_MOD, body) for body in self._helpers.values()]
        return changes, messages

    def _transact(self, session: Session, mods: Sequence[Mod], durable: bool = True) -> None:
        self.forget_expired()
        changes, messages = self._plan(mods)
        # The switch checks a bundle while the store writes it.
        together = len(messages) > 1 and session.bundles and mods[0].type != ofp.OFPT_METER_MOD
        bundle = Bundle(session.connection, messages) if together else None
        try:
            self.store.stage(self.dpid, changes, durable)
        except Unavailable:
            if bundle:
                bundle.discard()
            raise
        try:
            if bundle:
                errors = bundle.check() or bundle.commit(session.fence)
            else:
                errors = session.send_each(messages)
            if errors:
                self.store.abandon(self.dpid)
            else:
                self.store.settle(self.dpid)
        except Unavailable as error:
            self._drop(session)
            raise Unavailable(
                f"{error}. The change is stored, and applies as a whole or not at all when the "
                "switch reconnects; it is safe to repeat"
            ) from None
        if errors:
            index = min(errors)
            refusal = Refused(f"the switch refused it: {refusals.explain(errors[index])}")
            raise refusal.at(f"rule [{index}]") if len(mods) > max(index, 1) else refusal
        self._remember(changes)

    def _drop(self, session: Session) -> None:
        """Makes the switch reconnect, which puts right whatever is in doubt."""
        self._session = None
        session.connection.close()

    def _body(self, mod: Mod) -> bytes:
        body = self.neighbors.complete(mod) if mod.redirects else mod.body
        if mod.type == ofp.OFPT_FLOW_MOD and (body[18] or body[19]):
            # Only the switch knows when a flow has been idle for its timeout.
            return body[:37] + bytes([body[37] | ofp.OFPFF_SEND_FLOW_REM]) + body[38:]
        return body

    def _remember(self, changes: Changes) -> None:
        self.neighbors.want(self.neighbors.needs(m for m in changes.values() if m and m.redirects))
        for key, mod in changes.items():
            old = self.entries.pop(key, None)
            if old:
                self.refused.pop(key, None)
            if mod:
                self.entries[key] = mod
            self.timeouts.track(key, mod)
            if (old and old.redirects) or (mod and mod.redirects):
                self.neighbors.track(key, self.neighbors.hops(mod) if mod else ())

    def forget(self, keys: Sequence[bytes]) -> None:
        """Removes from the store entries that the switch does not have. Needs the lock."""
        if keys:
            self.store.remove(self.dpid, keys)
            self._remember(dict.fromkeys(keys))

    def _update_helpers(self, session: Session) -> None:
        wanted, held = self.neighbors.helper_flows(), self._helpers
        messages = [Message(ofp.OFPT_FLOW_MOD, wanted[key]) for key in wanted.keys() - held.keys()]
        messages += map(entries.removal, held.keys() - wanted.keys())
        self._helpers = wanted
        for error in set(session.send_each(messages).values()):
            LOG.error("switch %d: a flow for redirects: %s", self.dpid, refusals.explain(error))

    def _tidy_neighbors(self, session: Session) -> None:
        if self.neighbors.prune():
            self.store.save_neighbors(self.dpid, self.neighbors.places())
        self._update_helpers(session)

    def connect(self, session: Session, hooks: Hooks) -> int:
        """Takes on a new session, and returns the number of corrections that it needed."""
        with self.lock:
            self._session, self.ready, self._helpers = None, False, {}
            for hook in hooks.prepare:
                hook(self, session)
            count = self.reconcile(session)
            self._session = session
            for hook in hooks.ready:
                hook(self, session)
            self.ready = True
            self.connections += 1
            return count

    def stage(self, mods: Sequence[Mod]) -> None:
        """Lets a `prepare` hook change flows in the same step that restores the others."""
        if mods:
            changes = entries.Plan(self.entries, mods, time.time()).changes
            self.store.stage(self.dpid, changes, durable=False)

    def reconcile(self, session: Session) -> int:
        """Sends the switch what it lacks, and returns the number of messages that took."""
        with self.lock:
            held, now = reconcile.Snapshot.take(session), time.time()
            self.forget_expired()
            self.forget(reconcile.timed_out(held, self.entries, self._seen, now))
            staged = self.store.staged(self.dpid)
            for key, mod in staged.items():
                if mod and entries.is_timed(mod) and entries.deadline(mod) <= now:
                    staged[key] = None
            was_staged = bool(staged)
            if DEFAULT_KEY not in staged and (default := self._default_change()):
                self.store.stage(self.dpid, default)
                staged |= default
            self.neighbors.want(self.neighbors.needs(filter(None, staged.values())))
            messages = reconcile.corrections(held, {**self.entries, **staged}, self._body, now)
            errors = reconcile.install(session, messages, staged)
            self.refused = {key: self._explain(session, key, errors[key]) for key in errors}
            self.corrections += len(messages)
            if not self.refused.keys().isdisjoint(staged):
                LOG.warning("switch %d refused a change that was cut short; undoing it", self.dpid)
                self.store.abandon(self.dpid)
                if was_staged:
                    return len(messages) + self.reconcile(session)
            elif staged:
                self.store.settle(self.dpid)
                self._remember(staged)
                self.store.remove(self.dpid, [key for key, mod in staged.items() if not mod])
            for cause in set(self.refused.values()):
                LOG.error("switch %d refused stored rules: %s", self.dpid, cause)
            self._helpers = {key: b"" for key, flow in held.flows.items() if is_helper(flow)}
            self._tidy_neighbors(session)
            self._mark_seen()
            return len(messages)

    def _default_change(self) -> Changes:
        current = self.entries.get(DEFAULT_KEY)
        if self._default_flow:
            return {} if current else {DEFAULT_KEY: DEFAULT_FLOW}
        return {DEFAULT_KEY: None} if current and current.owner == "default" else {}

    def _explain(self, session: Session, key: bytes, error: bytes) -> str:
        mod = self.entries.get(key)
        return (session.no_events if mod and mod.events else None) or refusals.explain(error)

    def _mark_seen(self) -> None:
        self._seen = time.time()
        self.store.mark_seen(self.dpid, self._seen)

    def forget_expired(self) -> None:
        self.forget(self.timeouts.take_expired(self.entries))

    def tick(self, session: Session) -> None:
        if self.timeouts.deadlines:
            self._mark_seen()
        if self._default_flow and DEFAULT_KEY not in self.entries and not self.refused:
            self._transact(session, [DEFAULT_FLOW])
        self._tidy_neighbors(session)
        self.neighbors.probe(session.connection, self.neighbors.hosts)

    def follow_moves(self, session: Session, hooks: Hooks) -> None:
        """Updates whatever sends to a host that has a new MAC address or port."""
        if not (users := self.neighbors.take_moved()):
            return
        self.store.save_neighbors(self.dpid, self.neighbors.places())
        now = time.time()
        self._update_helpers(session)
        keys = {user for user in users if isinstance(user, bytes)}
        for hook in hooks.hosts_moved if users - keys else ():
            hook(self, session)
        stale = [self.entries[key] for key in keys - self.refused.keys() if key in self.entries]
        messages = [reconcile.redirection(mod, self._body(mod), now) for mod in stale]
        for error in session.send_together(messages).values():
            raise Refused(f"cannot update a redirect: {refusals.explain(error)}")
