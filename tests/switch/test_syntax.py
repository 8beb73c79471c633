"""Event fields and gates as text and on the wire."""

import json
import re
import socket
import struct

import pytest

from evs_tools import frames
from evs_tools.process import CommandError
from tests.engine import oracle
from tests.switch.bridge import events

VERSIONS = ["OpenFlow10", "OpenFlow13", "OpenFlow14", "OpenFlow15"]
EXPERIMENTER = "000e5653"

# As written, and as dumped.
FLOWS = {
    "udp,e_type=TEMP,e_attr1=+8e1 actions=set_min:20.0,set_max:1e2,output:2": (
        "udp,e_type=TEMP,e_attr1=80 actions=set_min:20,set_max:100,output:2"
    ),
    "udp6,e_attr1=-0.10,e_attr2=9007199254740993.0 actions=ATTR_CMP:2": (
        "udp6,e_attr1=-0.1,e_attr2=9007199254740993 actions=attr_cmp:2"
    ),
    "udp,e_attr1=-0 actions=clone(mov_max:1e300),set_win:0,win_max:-9223372036854775808": (
        "udp,e_attr1=0 actions=clone(mov_max:1e+300),set_win:0,win_max:-9223372036854775808"
    ),
    "udp,e_type=transaction actions=drop": "udp,e_type=transaction actions=drop",
    "udp,e_type=0x41 actions=drop": "udp,e_type=0x41 actions=drop",
    "udp,e_type=a/b:c% actions=drop": "udp,e_type=a/b:c% actions=drop",
    r"udp,e_type=é\x20(#) actions=drop".replace("#", r"\x23"): (
        r"udp,e_type=\xc3\xa9\x20\x28\x23\x29 actions=drop"
    ),
    f"udp,e_type={'x' * 31} actions=drop": f"udp,e_type={'x' * 31} actions=drop",
}


def dump(bridge, version="OpenFlow13"):
    text = bridge.ofctl(f"-O {version} --no-stats --no-names dump-flows")
    return sorted(line.strip().removeprefix("reset_counts ") for line in text.splitlines())


@pytest.mark.parametrize("version", VERSIONS)
def test_add_dump_modify_delete(bridge, version):
    bridge.ofctl(f"-O {version} add-flows", "-", input="\n".join(FLOWS))
    assert dump(bridge, version) == sorted(FLOWS.values())

    bridge.ofctl(f"-O {version} mod-flows", "udp,e_type=TEMP actions=set_max:5,output:2")
    assert bridge.through("TEMP,80") == []
    assert "udp,e_type=TEMP,e_attr1=80 actions=set_max:5,output:2" in dump(bridge, version)

    bridge.ofctl(f"-O {version} del-flows", "udp,e_attr1=80.0")
    assert dump(bridge, version) == sorted(list(FLOWS.values())[1:])


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_a_dump_can_be_added_back_in_a_bundle(bridge, version):
    long_names = [f"udp,e_type={name} actions=output:2" for name in (oracle.LONG + "1", "y" * 255)]
    bridge.add(*FLOWS, *long_names)
    before = dump(bridge)
    text = bridge.ofctl(f"-O {version} dump-flows").split("\n", 1)[1]
    bridge.ofctl("del-flows")
    bridge.ofctl(f"-O {version} --bundle add-flows", "-", input=text)

    assert dump(bridge) == before
    names = [oracle.LONG + "1", oracle.LONG + "2", "y" * 255, "y" * 254, "y" * 254 + "z"]
    assert bridge.through(*names) == [names[0], names[2]]


@pytest.mark.parametrize(
    ("flow", "message"),
    [
        ("e_type=TEMP,actions=drop", "e_type needs udp or udp6"),
        ("tcp,e_attr1=1,actions=drop", "e_attr1 needs udp or udp6"),
        ("udp,e_type=,actions=drop", "a type cannot be empty"),
        (f"udp,e_type={'x' * 256},actions=drop", "at most 255 bytes"),
        (r"udp,e_type=a\x2cb,actions=drop", "cannot hold a comma"),
        (r"udp,e_type=a\b,actions=drop", "a backslash must start an escape"),
        (r"udp,e_type=\other,actions=drop", "a backslash must start an escape"),
        ("udp,e_attr1=0x50,actions=drop", "expected a decimal number"),
        ("udp,e_attr1=80/255,actions=drop", "expected a decimal number"),
        ("udp,e_attr2=1e999,actions=drop", "too large for a double"),
        ("udp,e_type[0..7]=1,actions=drop", "OFPBAC_MATCH_INCONSISTENT"),
        ("actions=set_max", "expected a decimal number"),
        ("actions=mov_max:nan", "expected a decimal number"),
        ("actions=attr_cmp:3", "expected 0 (attr1 = attr2)"),
        ("actions=win_max:3", "must come straight after set_win"),
        ("actions=set_win:3", "win_max must come straight after it"),
        ("actions=set_win:3,output:2,win_max:1", "win_max must come straight after it"),
        ("actions=set_win:-1,win_max:1", "a whole number of events"),
        ("actions=set_win:1.5,win_max:1", "a whole number of events"),
        ("udp,actions=set_field:80->e_attr1", "read-only"),
        ("udp,actions=move:e_attr1[0..31]->reg0", "e_attr1 cannot be a source field"),
        ("udp,actions=learn(eth_type=0x800,nw_proto=17,e_type)", "'e_type' not supported"),
    ],
)
def test_bad_text_is_refused_by_name(bridge, flow, message):
    with pytest.raises(CommandError) as refusal:
        bridge.ofctl("add-flow", flow)
    assert message in refusal.value.stderr
    assert dump(bridge) == []


def test_deleting_by_a_field_without_udp_deletes_nothing(bridge):
    bridge.add("udp,e_type=A,actions=drop")
    with pytest.raises(CommandError):
        bridge.ofctl("del-flows", "e_type=B")
    assert len(dump(bridge)) == 1


class Connection:
    """OpenFlow 1.3, byte by byte."""

    def __init__(self, bridge):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(bridge.switch.rundir / "br0.mgmt"))
        self.stream = self.socket.makefile("rb")
        self.send(0, b"")
        self.receive()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stream.close()
        self.socket.close()

    def send(self, kind, body):
        self.socket.sendall(struct.pack("!BBHI", 4, kind, 8 + len(body), 7) + body)

    def receive(self):
        _, kind, length, _ = struct.unpack("!BBHI", self.stream.read(8))
        return kind, self.stream.read(length - 8)

    def add_flow(self, match, action):
        """Returns the error's type and code, or None."""
        oxms = bytes.fromhex("80000a020800 8000140111" + match)
        padded = struct.pack("!HH", 1, 4 + len(oxms)) + oxms + bytes(-(4 + len(oxms)) % 8)
        actions = bytes.fromhex(action)
        head = struct.pack("!16xBBHHHIIIH2x", 0, 0, 0, 0, 0x8000, *[0xFFFFFFFF] * 3, 0)
        self.send(14, head + padded + struct.pack("!HH4x", 4, 8 + len(actions)) + actions)
        self.send(20, b"")
        kind, body = self.receive()
        return struct.unpack_from("!HH", body) if kind == 1 else None

    def control(self, text):
        """Returns the reply and the number of its parts."""
        self.send(4, bytes.fromhex(EXPERIMENTER + "00000000") + text)
        parts = []
        while not parts or parts[-1][7] == 2:
            parts.append(self.receive()[1])
        return json.loads(b"".join(part[8:] for part in parts)), len(parts)


def type_oxm(key):
    return f"ffff0224 {EXPERIMENTER} {key.ljust(64, '0')}"


def attr_oxm(kind, value):
    return f"ffff0414 {EXPERIMENTER} {kind:016x} {value}"


def gate_action(code, arguments):
    length = 16 + len(bytes.fromhex(arguments))
    return f"ffff {length:04x} {EXPERIMENTER} 0000 {code:04x} 00000000 {arguments}"


HALF = "0000000000000002 3fe0000000000000"
BAD_ARGUMENT, BAD_LEN, BAD_VALUE = (2, 5), (2, 1), (4, 7)


def test_wire_bytes(bridge):
    match = type_oxm("0454454d50") + attr_oxm(1, "ffffffffffffffb0")
    actions = gate_action(1, HALF) + gate_action(5, HALF + "0000000000000064")
    with Connection(bridge) as connection:
        assert connection.add_flow(match, actions) is None
    expected = "udp,e_type=TEMP,e_attr1=-80 actions=set_max:0.5,set_win:100,win_max:0.5"
    assert dump(bridge) == [expected]


@pytest.mark.parametrize(
    ("match", "action", "error"),
    [
        (type_oxm("00"), "", BAD_VALUE),
        (type_oxm("014142"), "", BAD_VALUE),  # Not padded with zeros.
        (attr_oxm(0, "0000000000000000"), "", BAD_VALUE),
        (attr_oxm(2, "4054000000000000"), "", BAD_VALUE),  # 80 as a double.
        (attr_oxm(2, "7ff8000000000000"), "", BAD_VALUE),
        ("", gate_action(999, ""), BAD_ARGUMENT),
        ("", gate_action(1, ""), BAD_ARGUMENT),
        ("", gate_action(3, "0000000000000003"), BAD_ARGUMENT),
        ("", gate_action(1, "00" * 104), BAD_LEN),
    ],
)
def test_bad_wire_bytes(bridge, match, action, error):
    with Connection(bridge) as connection:
        assert connection.add_flow(match, action) == error
    assert dump(bridge) == []


def test_control_messages(bridge):
    bridge.add(*(f"udp,e_type=T{i},actions=set_max:{i}" for i in range(1000)))
    with Connection(bridge) as connection:
        hello, _ = connection.control(b'{"command":"hello"}')
        assert hello == {"version": 1, "datapath": "netdev", "supported": True}
        assert connection.control(b'{"command":"sync"}') == ({}, 1)

        reply, n_parts = connection.control(b'{"command":"gates"}')
        assert {gate["gate"] for gate in reply["gates"]} == {f"set_max:{i}" for i in range(1000)}
        assert n_parts > 1

        for text in (b"", b"[", b"7", b"{}", b'{"command":"gates","ids":3}', b"\xff\0x"):
            assert list(connection.control(text)[0]) == ["error"]

        # The reply to this has nowhere to go.
        connection.send(4, bytes.fromhex(EXPERIMENTER + "00000000") + b'{"command":"sync"}')
    assert bridge.call("evs/sync", "br0").strip() == "{}"


def test_datapath_flows_and_traces_show_events(bridge):
    bridge.add("udp,e_type=TEMP,e_attr1=80,actions=set_max:100,output:2")
    bridge.send(events("TEMP,8e1", "TEMP,81"))
    hit, miss = sorted(bridge.datapath_flows())
    assert re.search(r"evs\(e_type=TEMP,e_attr1=80\).* actions:evs\(id=\d+,set_max:100\),p2$", hit)
    assert r"evs(e_type=TEMP,e_attr1=\other)" in miss

    def actions(*flow):
        return bridge.switch.appctl("ofproto/trace", "--names", *flow).splitlines()[-1]

    passes = "Datapath actions: evs(set_max:100),p2"
    assert actions("br0", "in_port=1,udp,e_type=TEMP,e_attr1=80") == passes
    assert actions("br0", "in_port=1", frames.udp(b"EVNT,TEMP,80.0").hex()) == passes
    assert actions("br0", "in_port=1,udp,e_type=TEMP") == "Datapath actions: drop"

    key = "in_port(p1),eth(),eth_type(0x0800),ipv4(proto=17,frag=no),udp(src=1,dst=2),"
    assert actions(key + "evs(e_type=TEMP,e_attr1=80)") == passes
    assert actions(key + r"evs(e_type=TEMP,e_attr1=\other)") == "Datapath actions: drop"


@pytest.mark.parametrize(
    ("flow", "error"),
    [
        ("udp,e_type=A,actions=drop", "OFPBMC_BAD_FIELD"),
        ("actions=set_max:1", "OFPBAC_BAD_TYPE"),
        ("actions=clone(clone(set_max:1))", "OFPBAC_BAD_TYPE"),
    ],
)
def test_a_datapath_without_events_refuses_event_rules(bridge, flow, error):
    bridge.switch.appctl("dpif/set-dp-features", "br0", "evs", "false")
    with pytest.raises(CommandError, match=error):
        bridge.ofctl("-O OpenFlow13 add-flow", flow)
    bridge.add("udp,actions=output:2")
    assert dump(bridge) == ["udp actions=output:2"]


@pytest.mark.parametrize(
    ("command", "argument", "error"),
    [
        ("add-flow", "actions=write_actions(set_max:1)", "OFPBAC_BAD_TYPE"),
        ("add-group", "group_id=1,type=all,bucket=set_max:1,output:2", "UNSUPPORTED_ORDER"),
        ("add-group", "group_id=1,type=all,bucket=clone(set_max:1)", "UNSUPPORTED_ORDER"),
        (
            "add-group",
            "group_id=1,type=select,selection_method=hash,fields(e_type),bucket=output:2",
            "OFPBMC_BAD_FIELD",
        ),
        (
            "packet-out",
            f"in_port=1,packet={events('A,1')[0].hex()},actions=clone(set_max:1),output:2",
            "UNSUPPORTED_ORDER",
        ),
    ],
)
def test_what_cannot_work_is_refused(bridge, command, argument, error):
    with pytest.raises(CommandError, match=error):
        bridge.ofctl(f"-O OpenFlow15 {command}", argument)
