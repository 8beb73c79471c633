"""Packets whose checksums are left to the hardware, and batches that outgrow their size."""

import socket
import struct

import pytest

from evs_tools import frames
from evs_tools.netns import Namespace
from evs_tools.switch import Switch
from tests.formats import wire
from tests.switch.bridge import events

SOL_PACKET, PACKET_VNET_HDR, ETH_P_ALL = 263, 15, 3
NEEDS_CHECKSUM = 1
VNET = struct.Struct("<BBHHHH")


def open_peer(switch, number):
    """Adds a veth as port `number`, and returns a socket at its other end that tells the offloads
    of each frame in a virtio-net header."""
    script = f"link add p{number} up type veth peer q{number}\nlink set q{number} up"
    switch.netns.run("ip", "-batch", "-", input=script)
    switch.add_port("br0", f"p{number}", number)
    with switch.netns.entered():
        peer = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    peer.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    peer.bind((f"q{number}", ETH_P_ALL))
    peer.settimeout(30)
    return peer


@pytest.mark.parametrize("v6", [False, True])
@pytest.mark.parametrize("rewrite", ["", "mod_tp_dst:81,"])
def test_a_partial_checksum_fares_as_under_a_plain_rule(sanitized_build, rewrite, v6):
    """The cache of events skips the step that notes a packet's protocols for offloading."""
    (frame,) = events("T,1", v6=v6)
    l4 = frame.index(b"EVNT") - 8
    frame = frame[: l4 + 6] + b"\x12\x34" + frame[l4 + 8 :]
    packet = VNET.pack(NEEDS_CHECKSUM, 0, 0, 0, l4, 6) + frame

    config = {"userspace-tso-enable": "true"}
    with Namespace() as netns, Switch(sanitized_build, netns=netns, other_config=config) as switch:
        netns.set_ipv6("default", False)
        switch.add_bridge("br0", "fail_mode=secure")
        with open_peer(switch, 1) as sender, open_peer(switch, 2) as receiver:

            def through(rule):
                flow = f"{'udp6' if v6 else 'udp'},{rule}{rewrite}output:2"
                switch.ofctl("--bundle", "replace-flows", "br0", "-", input=flow)
                switch.appctl("evs/sync", "br0")
                return {sender.send(packet) and receiver.recv(2000) for _ in range(10)}

            (plain,) = through("actions=")
            assert VNET.unpack_from(plain)[0] == NEEDS_CHECKSUM
            assert through("e_type=T,actions=set_max:5,") == {plain}


def test_a_gate_meets_more_fragments_than_a_batch_holds(bridge):
    """Connection tracking gathers them, and in 4.0 lets all go in one batch."""
    bridge.add("ip,actions=ct(commit),set_max:5,output:2")
    pieces = wire.fragments(b"x" * 60_000)
    assert len(pieces) > 40
    bridge.send(pieces)
    for _ in range(2):  # Earlier releases send the rest behind the next packets.
        bridge.send([frames.udp(b"next")])
    assert [frame for frame in bridge.take() if len(frame) > 100] == pieces
    assert bridge.gates()[0]["non_events"] == len(pieces) + 2
