"""What mods do to a switch's stored entries: OpenFlow's semantics, without a switch."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

import xxhash
from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import BadInput, Conflict
from ryu_app.openflow import wire
from ryu_app.openflow.wire import FlowHead, Message
from ryu_app.rules.compiler import Mod

Entries = Mapping[bytes, Mod]
Changes = dict[bytes, Mod | None]  # None removes the entry.

MAX_ENTRIES = 1_000_000  # Of one switch.

# Limits on a batch's loose mods: the flows that the switch searches for them, and that we compare.
MAX_SWEPT = 20_000_000
MAX_COMPARED = 1_000_000

_SWEEPS_BEFORE_INDEX = 2
_COMMAND = 17  # The offset of the command in a flow mod; the timeouts follow it.
_PREFIXES = {ofp.OFPT_GROUP_MOD: b"g", ofp.OFPT_METER_MOD: b"m"}
_ALL = {ofp.OFPT_GROUP_MOD: ofp.OFPG_ALL, ofp.OFPT_METER_MOD: ofp.OFPM_ALL}

DEFAULT_KEY = wire.flow_key(0, 0, b"")
DEFAULT_FLOW = Mod(
    ofp.OFPT_FLOW_MOD,
    wire.pack_flow_mod(
        FlowHead(), b"", wire.action_list(ofp.OFPIT_APPLY_ACTIONS, wire.output(ofp.OFPP_NORMAL))
    ),
    actions='[{"type":"NORMAL"}]',
    owner="default",
)


def key_of(mod: Mod) -> bytes:
    body = mod.body
    if mod.type != ofp.OFPT_FLOW_MOD:
        return _PREFIXES[mod.type] + body[4:8]
    oxms, _ = wire.unpack_match(body, wire.FLOW_MOD.size)
    return wire.flow_key(body[16], body[22] << 8 | body[23], oxms)


def rule_id(key: bytes) -> str:
    """Returns the name by which users know a flow. It is the same on every switch."""
    return xxhash.xxh3_64_hexdigest(key)[:12]


def is_timed(mod: Mod) -> bool:
    return mod.type == ofp.OFPT_FLOW_MOD and mod.body[_COMMAND + 1 : _COMMAND + 5] != b"\0\0\0\0"


def is_sweeping(mod: Mod) -> bool:
    """Tells whether a mod can change flows that it does not name."""
    return mod.type == ofp.OFPT_FLOW_MOD and mod.body[_COMMAND] in (
        ofp.OFPFC_MODIFY,
        ofp.OFPFC_DELETE,
    )


def deadline(mod: Mod) -> float:
    """Returns when a flow reaches its hard timeout."""
    return mod.added + (wire.unpack_flow_mod(mod.body)[0].hard_timeout or math.inf)


def removal(key: bytes) -> Message:
    """Returns the message that deletes exactly the entry with this key."""
    for kind, prefix in _PREFIXES.items():
        if key.startswith(prefix):
            return Message(kind, wire.TYPE_LENGTH.pack(ofp.OFPGC_DELETE, 0) + key[1:])
    priority = int.from_bytes(key[2:4])
    head = FlowHead(table_id=key[1], priority=priority, command=ofp.OFPFC_DELETE_STRICT)
    return Message(ofp.OFPT_FLOW_MOD, wire.pack_flow_mod(head, key[4:]))


class Plan:
    """The changes that a sequence of mods would make to `entries`."""

    def __init__(self, entries: Entries, mods: Iterable[Mod], now: float) -> None:
        self.changes: Changes = {}
        # Flows that one mod changes and a later one selects. These have to be stated again, since
        # in a bundle Open vSwitch's loose mods can miss the flows that the same bundle adds.
        self.revisited: set[bytes] = set()
        self._entries = entries
        self._now = now
        self._sweeps = self._compared = 0
        self._index: dict[bytes, set[bytes]] | None = None  # The keys that hold each OXM.
        for mod in mods:
            if mod.type != ofp.OFPT_FLOW_MOD:
                self._group_or_meter(mod)
            elif mod.body[_COMMAND] == ofp.OFPFC_ADD:
                key = key_of(mod)
                self.changes[key] = Mod(*mod[:-1], now)
                self._add_to_index(key)
            else:
                self._modify_or_delete(mod)
        count = len(entries) + sum(bool(mod) - (k in entries) for k, mod in self.changes.items())
        if count > max(MAX_ENTRIES, len(entries)):
            raise Conflict(
                f"a switch has at most {MAX_ENTRIES:,} stored rules; this makes {count:,}"
            )

    def _get(self, key: bytes) -> Mod | None:
        return self.changes.get(key, self._entries.get(key))

    def _keys(self) -> list[bytes]:
        return [*self._entries, *(key for key in self.changes if key not in self._entries)]

    def _starting(self, prefix: bytes, keys: Iterable[bytes]) -> Iterator[tuple[bytes, Mod]]:
        for key in keys:
            if key.startswith(prefix) and (entry := self._get(key)):
                yield key, entry

    def _holding(self, oxms: list[bytes]) -> list[bytes]:
        """Returns some keys, among them those of all the flows that have each of `oxms`."""
        self._sweeps += 1
        if not oxms:
            keys = self._keys()
        elif self._sweeps <= _SWEEPS_BEFORE_INDEX:
            keys = [key for key in self._keys() if oxms[-1] in key]
        else:
            if self._index is None:
                self._index = defaultdict(set)
                for key in self._keys():
                    self._add_to_index(key)
            fewest = min([self._index[oxm] for oxm in oxms], key=len)
            keys = list(fewest)
        self._compared += len(keys)
        swept = self._sweeps * (len(self._entries) + len(self.changes))
        if self._sweeps > 1 and (swept > MAX_SWEPT or self._compared > MAX_COMPARED):
            raise BadInput(
                "too many loose deletes or modifies in one batch, since each has to search "
                "every flow; use delete_strict or modify_strict"
            )
        return keys

    def _add_to_index(self, key: bytes) -> None:
        if self._index is not None and key.startswith(b"f"):
            for oxm in wire.split_oxms(key[4:]):
                self._index[oxm].add(key)

    def _selected(self, head: FlowHead, oxms: bytes) -> Iterator[tuple[bytes, Mod]]:
        every_table = head.table_id == ofp.OFPTT_ALL
        if head.command in (ofp.OFPFC_MODIFY_STRICT, ofp.OFPFC_DELETE_STRICT):
            for table in range(ofp.OFPTT_ALL) if every_table else [head.table_id]:
                key = wire.flow_key(table, head.priority, oxms)
                if entry := self._get(key):
                    yield key, entry
            return
        fields = wire.split_oxms(oxms)
        wanted = [wire.oxm_parts(oxm) for oxm in fields]
        exact = [oxm for oxm in fields if not oxm[2] & 1]
        prefix = b"f" if every_table else b"f%c" % head.table_id
        for key, entry in self._starting(prefix, self._holding(exact)):
            if all(oxm in key for oxm in exact) and (not wanted or _covers(wanted, key[4:])):
                yield key, entry

    def _modify_or_delete(self, mod: Mod) -> None:
        head, oxms, instructions = wire.unpack_flow_mod(mod.body)
        for key, entry in self._selected(head, oxms):
            if (int.from_bytes(entry.body[:8]) ^ head.cookie) & head.cookie_mask:
                continue
            if key in self.changes:
                self.revisited.add(key)
            old_head, old_oxms, old_instructions = wire.unpack_flow_mod(entry.body)
            if head.command < ofp.OFPFC_DELETE:
                self.changes[key] = mod._replace(
                    body=wire.pack_flow_mod(old_head, old_oxms, instructions),
                    match=entry.match,
                    events=mod.events or wire.EVS_BYTES in old_oxms,
                    added=self._now,
                )
            elif (
                head.out_port == ofp.OFPP_ANY
                or head.out_port in _operands(old_instructions, ofp.OFPAT_OUTPUT)
            ) and (
                head.out_group == ofp.OFPG_ANY
                or head.out_group in _operands(old_instructions, ofp.OFPAT_GROUP)
            ):
                self.changes[key] = None

    def _group_or_meter(self, mod: Mod) -> None:
        command, number = int.from_bytes(mod.body[:2]), int.from_bytes(mod.body[4:8])
        if command != ofp.OFPGC_DELETE:
            self.changes[key_of(mod)] = mod._replace(body=bytes(2) + mod.body[2:], added=self._now)
            return
        everything = number == _ALL[mod.type]
        for key, _ in self._starting(
            _PREFIXES[mod.type] if everything else key_of(mod), self._keys()
        ):
            self.changes[key] = None
        # The switch deletes the flows that use a group or meter along with it.
        for key, entry in self._starting(b"f", self._keys()):
            instructions = wire.unpack_flow_mod(entry.body)[2]
            if mod.type == ofp.OFPT_GROUP_MOD:
                used = _operands(instructions, ofp.OFPAT_GROUP)
            else:
                meters = (i for kind, i in wire.tlvs(instructions) if kind == ofp.OFPIT_METER)
                used = [int.from_bytes(meter[4:8]) for meter in meters]
            if number in used or (everything and used):
                self.changes[key] = None


def _covers(wanted: list[tuple[bytes, int, int]], oxms: bytes) -> bool:
    """Tells whether a flow with `oxms` matches only packets that `wanted` matches."""
    held = {field: rest for field, *rest in map(wire.oxm_parts, wire.split_oxms(oxms))}
    for field, value, mask in wanted:
        held_value, held_mask = held.get(field, (0, 0))
        if held_mask & mask != mask or held_value & mask != value:
            return False
    return True


def _operands(instructions: bytes, action_type: int) -> list[int]:
    actions = wire.actions_in(instructions)
    return [int.from_bytes(a[4:8]) for a in actions if int.from_bytes(a[:2]) == action_type]
