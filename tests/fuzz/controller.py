"""Starts from_switch.py under Atheris, and gives it first inputs."""

import json
import socket
import struct
import sys

from os_ken.ofproto import ofproto_v1_3 as ofp

from evs_tools import frames
from ryu_app.openflow import probes, wire
from tests.fuzz import openflow
from tests.fuzz.script import script, step

MAIN = """
import atheris, sys
with atheris.instrument_imports(include=["ryu_app"]):
    from tests.fuzz import from_switch
atheris.Setup(sys.argv, from_switch.run)
atheris.Fuzz()
"""


def build(_):
    return [sys.executable, "-c", MAIN]


def reply(kind, *parts):
    return step("R", kind, *parts)


def answer(**members):
    return reply(ofp.OFPT_EXPERIMENTER, wire.EXPERIMENTER.pack(wire.EVS_ID, 1), json.dumps(members))


def listing(body, more=False):
    return reply(ofp.OFPT_MULTIPART_REPLY, wire.MULTIPART.pack(0, more), body)


def seeds():
    mac = probes.own_mac(1)
    arp = bytes.fromhex("020000000002 0806 0001080006040002 020000000002 0a000002") + bytes(10)
    advert = frames.ipv6(58, b"\x88" + bytes(7) + socket.inet_pton(socket.AF_INET6, "fd00::2"))
    yield script(step("F", mac, arp), step("F", frames.tagged(mac + advert[6:], 5)))

    match = wire.pack_match(openflow.UDP + openflow.field(2, openflow.INTEGER))
    note = json.dumps({"statement": "a/b/0", "note": {"end": 1000}})
    yield script(
        step("M", ofp.OFPT_FLOW_REMOVED, wire.FLOW_REMOVED.pack(0, 1, 0, 0), match),
        step("M", ofp.OFPT_PACKET_IN, bytes(16), match, bytes(2), mac, arp),
        step("M", ofp.OFPT_PORT_STATUS, bytes(72)),
        step("M", ofp.OFPT_EXPERIMENTER, wire.EXPERIMENTER.pack(wire.EVS_ID, 3), note),
        step("B", wire.HEADER.pack(4, ofp.OFPT_ECHO_REQUEST, 9, 7)),
        step("B", "x"),
    )

    yield script(step("M", ofp.OFPT_PACKET_IN), step("M", ofp.OFPT_FLOW_REMOVED))  # Cut short.

    refusal = reply(ofp.OFPT_ERROR, struct.pack("!HH", 1, 3))
    hello = reply(ofp.OFPT_BARRIER_REPLY), answer(datapath="netdev", supported=True)
    yield script(step("Q", 0), *hello, step("Q", 0), refusal, refusal)
    yield script(step("Q", 1), answer(objects=[{"kind": "program", "name": "a", "digest": "0"}]))
    yield script(step("Q", 1), answer(error="no"), step("Q", 2), listing(bytes(64)))
    yield script(step("Q", 2), listing(bytes(63)))
    bucket = wire.BUCKET.pack(32, 0, 1, 1) + wire.output(1)
    group = wire.GROUP_MOD.pack(40, 0, 1) + bucket
    for each in openflow.GATES:
        actions = openflow.gate(*each) + wire.output(1)
        rest = match + wire.action_list(ofp.OFPIT_APPLY_ACTIONS, actions)
        flow = wire.FLOW_STATS.pack(wire.FLOW_STATS.size + len(rest), *[0] * 10) + rest
        dump = listing(group), refusal, listing(flow, more=True), listing(b"")
        yield script(step("Q", 0), *hello, step("Q", 3), *dump, step("Q", 4), listing(flow))
