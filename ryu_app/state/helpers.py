"""The flows that a switch needs while hosts are followed. They are derived, and never stored."""

from functools import lru_cache

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.openflow import probes, wire
from ryu_app.openflow.wire import Flow, FlowHead
from ryu_app.rules import actions, match
from ryu_app.rules.program import HAIRPIN_TABLE

_COOKIE = wire.EVS_ID
_NXAST_CLONE = 42


def _flow(table: int, oxms: bytes, code: bytes) -> tuple[bytes, bytes]:
    head = FlowHead(cookie=_COOKIE, table_id=table, priority=0xFFFF)
    body = wire.pack_flow_mod(head, oxms, wire.action_list(ofp.OFPIT_APPLY_ACTIONS, code))
    return wire.flow_key(table, head.priority, oxms), body


def catch_flow(dpid: int) -> tuple[bytes, bytes]:
    """Returns the key and body of the flow that brings answers to the controller's probes."""
    oxm = match.FIELDS["eth_dst"].oxm(probes.own_mac(dpid))
    return _flow(0, oxm, wire.output(ofp.OFPP_CONTROLLER, ofp.OFPCML_NO_BUFFER))


@lru_cache(65536)
def hairpin_flow(dpid: int, mac: bytes, port: int) -> tuple[bytes, bytes]:
    """Returns the flow that redirects out of the port of arrival, which NORMAL never does.

    The frame gets our source address, or the next switch would think that its sender had moved."""
    oxms = match.FIELDS["in_port"].oxm(port) + match.FIELDS["eth_dst"].oxm(mac)
    code = actions.set_field("eth_src", int.from_bytes(probes.own_mac(dpid)))
    code += wire.output(ofp.OFPP_IN_PORT)
    return _flow(HAIRPIN_TABLE, oxms, wire.nicira_action(_NXAST_CLONE, bytes(6) + code))


def is_helper(flow: Flow) -> bool:
    return flow.cookie == _COOKIE and flow.priority == 0xFFFF
