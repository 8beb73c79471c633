"""Compiles a match into OXMs, in the form and order in which they identify a flow."""

from functools import lru_cache
from typing import Any, NamedTuple

from os_ken.lib import type_desc
from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import BadInput, show, unknown
from ryu_app.openflow.wire import EVS_BYTES, split_oxms
from ryu_app.rules import reserved, values
from ryu_app.rules.values import Kind

ETH_IPV4, ETH_IPV6, ETH_ARP = 0x0800, 0x86DD, 0x0806
TRANSPORTS = {6: "tcp", 17: "udp", 132: "sctp"}


class Field(NamedTuple):
    oxm_type: int
    experimenter: bytes
    size: int
    bits: int
    kind: Kind

    def oxm(self, value: int | bytes, mask: int | None = None) -> bytes:
        data = value if isinstance(value, bytes) else value.to_bytes(self.size)
        if mask is not None:
            data += mask.to_bytes(self.size)
        data = self.experimenter + data
        return (self.oxm_type << 9 | (mask is not None) << 8 | len(data)).to_bytes(4) + data


class Context(NamedTuple):
    """What the meaning of a rule's actions depends on."""

    eth_type: int | None = None
    ip_proto: int | None = None
    events: bool = False


_NARROW = {"vlan_vid": 13, "vlan_pcp": 3, "ip_dscp": 6, "ip_ecn": 2, "ipv6_flabel": 20}
_NARROW |= {"mpls_label": 20, "mpls_tc": 3, "mpls_bos": 1, "ipv6_exthdr": 9, "tcp_flags": 12}
_ADDRESSES = {
    type_desc.MacAddr: values.MAC,
    type_desc.IPv4Addr: values.IPV4,
    type_desc.IPv6Addr: values.IPV6,
}


def _field(known: Any) -> Field:
    bits = _NARROW.get(known.name, 8 * known.type.size)
    kind = reserved.PORT if known.name == "in_port" else _ADDRESSES.get(known.type)
    experimenter = known.experimenter_id.to_bytes(4) if hasattr(known, "experimenter_id") else b""
    return Field(known.oxm_type, experimenter, known.type.size, bits, kind or values.unsigned(bits))


# Every field that os-ken knows can be set.
SETTABLE = {known.name: _field(known) for known in ofp.oxm_types if hasattr(known.type, "size")}
EVENT_FIELDS = {
    "e_type": Field(0xFFFF << 7 | 1, EVS_BYTES, 32, 256, values.EVENT_TYPE),
    "e_attr1": Field(0xFFFF << 7 | 2, EVS_BYTES, 16, 128, values.NUMBER),
    "e_attr2": Field(0xFFFF << 7 | 3, EVS_BYTES, 16, 128, values.NUMBER),
}
# Of the extensions, only those can be matched that the switch reports under the same name.
_EXTENSIONS = {"tcp_flags", "pkt_mark", *(f"reg{n}" for n in range(16))}
FIELDS = EVENT_FIELDS | {
    name: field
    for name, field in SETTABLE.items()
    if field.oxm_type >> 7 == ofp.OFPXMC_OPENFLOW_BASIC or name in _EXTENSIONS
}
_MASKABLE = {"metadata", "vlan_vid", "pbb_isid", "tunnel_id", "ipv6_exthdr", "ipv6_flabel"}
_MASKABLE |= _EXTENSIONS | {n for n, f in FIELDS.items() if f.kind in _ADDRESSES.values()}

OLD_NAMES = {
    "dl_src": "eth_src",
    "dl_dst": "eth_dst",
    "dl_type": "eth_type",
    "dl_vlan": "vlan_vid",
    "nw_proto": "ip_proto",
    "nw_src": "ipv4_src",
    "nw_dst": "ipv4_dst",
    "tp_src": "udp_src",
    "tp_dst": "udp_dst",
}

_IP = ("eth_type", (ETH_IPV4, ETH_IPV6), '"dl_type": 2048 (IPv4) or 34525 (IPv6)')
_IPV4 = ("eth_type", (ETH_IPV4,), '"dl_type": 2048 (IPv4)')
_IPV6 = ("eth_type", (ETH_IPV6,), '"dl_type": 34525 (IPv6)')
_UDP = ("ip_proto", (17,), '"nw_proto": 17 (UDP)')
_ICMPV6 = ("ip_proto", (58,), '"nw_proto": 58 (ICMPv6)')
# By the start of a field's name; the first entry that fits applies.
_PREREQUISITES: dict[str, list[tuple[str, tuple[int, ...], str]]] = {
    "e_": [_IP, _UDP],
    "ip_": [_IP],
    "ipv4_": [_IPV4],
    "ipv6_nd_target": [_IPV6, _ICMPV6, ("icmpv6_type", (135, 136), '"icmpv6_type": 135 or 136')],
    "ipv6_nd_sll": [_IPV6, _ICMPV6, ("icmpv6_type", (135,), '"icmpv6_type": 135')],
    "ipv6_nd_tll": [_IPV6, _ICMPV6, ("icmpv6_type", (136,), '"icmpv6_type": 136')],
    "ipv6_": [_IPV6],
    "tcp_": [_IP, ("ip_proto", (6,), '"nw_proto": 6 (TCP)')],
    "udp_": [_IP, _UDP],
    "sctp_": [_IP, ("ip_proto", (132,), '"nw_proto": 132 (SCTP)')],
    "icmpv4_": [_IPV4, ("ip_proto", (1,), '"nw_proto": 1 (ICMP)')],
    "icmpv6_": [_IPV6, _ICMPV6],
    "arp_": [("eth_type", (ETH_ARP, 0x8035), '"dl_type": 2054 (ARP)')],
    "mpls_": [("eth_type", (0x8847, 0x8848), '"dl_type": 34887 (MPLS)')],
    "pbb_": [("eth_type", (0x88E7,), '"dl_type": 35047 (PBB)')],
}
_SELECTORS = {"dl_type", "eth_type", "nw_proto", "ip_proto", "icmpv6_type"}


def field_name(key: str, context: Context) -> str:
    """Translates an OpenFlow 1.0 name, whose meaning can depend on the protocol."""
    if key in ("tp_src", "tp_dst"):
        if context.ip_proto not in TRANSPORTS:
            raise BadInput(f'{key} needs "nw_proto": 17 (UDP) or 6 (TCP) in the match')
        return TRANSPORTS[context.ip_proto] + key[2:]
    if key in ("nw_src", "nw_dst") and context.eth_type == ETH_ARP:
        return "arp_spa" if key == "nw_src" else "arp_tpa"
    if key in ("nw_src", "nw_dst") and context.eth_type == ETH_IPV6:
        return "ipv6" + key[2:]
    return OLD_NAMES.get(key, key)


def compile_match(match: dict[str, Any]) -> tuple[bytes, Context]:
    """Returns the sorted OXMs. That order also puts each field after its prerequisites."""
    try:
        for key, value in match.items():
            if not isinstance(value, (str, int, float)) or isinstance(value, bool):
                raise BadInput(f"{key[:60]}: {show(value)} is neither a number nor a string")
        selectors = tuple([item for item in match.items() if item[0] in _SELECTORS])
        names, context = _check_shape(tuple(match), selectors)
        oxms = list(map(_compile_field, match, names, match.values()))
        if "vlan_pcp" in names and not _tagged(oxms):
            raise BadInput('vlan_pcp needs "dl_vlan"; "0x1000/0x1000" matches any VLAN')
    except BadInput as error:
        raise error.at("match") from None
    oxms.sort()
    return b"".join(oxms), context


@lru_cache(1024)
def _check_shape(
    keys: tuple[str, ...], selectors: tuple[tuple[str, Any], ...]
) -> tuple[list[str], Context]:
    """Checks names and prerequisites, which the rules of a batch mostly share."""
    for key in keys:
        if key not in FIELDS and key not in OLD_NAMES:
            raise unknown("field", key, [*FIELDS, *OLD_NAMES])
    given = {}
    for key, value in selectors:
        name = OLD_NAMES.get(key, key)
        given[name] = int.from_bytes(_compile_field(key, name, value)[4:])
    events = any(key in EVENT_FIELDS for key in keys)
    context = Context(given.get("eth_type"), given.get("ip_proto"), events)
    names = [field_name(key, context) for key in keys]
    for key, name in zip(keys, names, strict=True):
        if (first := keys[names.index(name)]) != key:
            raise BadInput(f"{first} and {key} are the same field; give one")
    # The field with the most to ask for comes first, so that one fix is enough.
    for key, name in sorted(zip(keys, names, strict=True), key=lambda k: k[0] in _SELECTORS):
        needs = next((n for start, n in _PREREQUISITES.items() if name.startswith(start)), [])
        if missing := [fix for other, allowed, fix in needs if given.get(other) not in allowed]:
            raise BadInput(f"{key} needs {' and '.join(missing)}")
    return names, context


@lru_cache(4096, typed=True)
def _compile_field(key: str, name: str, value: Any) -> bytes:
    field = FIELDS[name]
    try:
        if isinstance(value, str) and "/" in value and name not in EVENT_FIELDS:
            return _masked(name, field, *value.split("/", 1))
        if name == "vlan_vid" and (not isinstance(value, str) or value.isdigit()):
            # As in Ryu, a decimal number is a VLAN ID, and hexadecimal is the raw field.
            return field.oxm(values.unsigned(13).read(value) | ofp.OFPVID_PRESENT)
        return field.oxm(field.kind.read(value))
    except BadInput as error:
        raise error.at(key) from None


def _masked(name: str, field: Field, value: str, mask_text: str) -> bytes:
    if name not in _MASKABLE:
        raise BadInput("this field takes no mask")
    ones = 2**field.bits - 1
    if field.kind in (values.IPV4, values.IPV6) and mask_text.isdigit():
        mask = ones ^ ones >> values.unsigned(8, top=field.bits).read(mask_text)
    elif name == "vlan_vid":
        mask = values.U16.read(mask_text) & ones
    else:
        mask = field.kind.read(mask_text)
    number = field.kind.read(value) & mask
    return field.oxm(number, None if mask == ones else mask) if mask else b""


def _tagged(oxms: list[bytes]) -> bool:
    return any(oxm[:3] in (b"\x80\0\x0c", b"\x80\0\x0d") and oxm[4] & 0x10 for oxm in oxms)


def exact_value(oxms: bytes, name: str) -> int | None:
    """Returns the value that compiled OXMs require of a standard field, if there is just one."""
    header = FIELDS[name].oxm(0)[:4]
    return next((int.from_bytes(o[4:]) for o in split_oxms(oxms) if o.startswith(header)), None)


def event_field(oxm: bytes) -> str | None:
    if oxm.startswith(b"\xff\xff") and oxm[4:8] == EVS_BYTES:
        return {2: "e_type", 4: "e_attr1", 6: "e_attr2"}.get(oxm[2])
    return None


def schema() -> dict[str, Any]:
    properties = {name: field.kind.schema for name, field in FIELDS.items()}
    properties |= {old: properties[new] for old, new in OLD_NAMES.items()}
    return {"type": "object", "properties": properties, "additionalProperties": False}
