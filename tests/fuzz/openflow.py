"""Builds openflow.c, and gives it first inputs.

The engine and the glue are compiled for the fuzzer. The rest of Open vSwitch comes from the
sanitized switch's libraries, so it is checked but does not guide the search."""

import json
import re
import struct

from evs_tools import build as switch
from evs_tools import paths
from ryu_app.openflow import wire
from tests.fuzz import patterns, runner
from tests.fuzz.script import script, step
from tests.queries.rig import HEAD
from tests.queries.test_errors import link

LIBRARIES = ["ofproto/libofproto.la", "lib/libopenvswitch.la"]
UDP = bytes.fromhex("80000a02 0800 80001401 11")
INTEGER, REAL = struct.pack("!Qq", 1, 20), struct.pack("!Qd", 2, -0.5)
GATES = [
    *((code, INTEGER) for code in (1, 2, 4)),
    (3, (1).to_bytes(8)),
    (5, REAL + (3).to_bytes(8)),
    *((code, b"set\0\0\0\0\0") for code in (6, 7, 8)),
    (9, b"10.0.0.1:1\0\0\0\0\0\0"),
    (10, b""),
]
FLOWS = [
    r"udp,e_type=transaction\x2a,e_attr1=1e3,e_attr2=-0.25,actions=set_max:9007199254740993,1",
    f"udp6,e_type={'long' * 10},actions=set_win:3,win_max:5,mov_max:1.5,set_min:2,normal",
    rf"udp,e_type={'a' * 15}\h28{'0f' * 16},actions=attr_cmp:1,clone(evs(vpatch:a)),query:[::1]:2",
]


def build(target):
    wrapped = re.findall(r"^__wrap_(\w+)", (runner.FOLDER / f"{target}.c").read_text(), re.M)
    with switch.work_tree(switch.Variant.SANITIZED) as tree:
        switch.generate(tree)
        switch.generate(tree, *LIBRARIES)  # As further goals, now that they can be made.
        archives = [*tree.glob("ofproto/.libs/*.a"), *tree.glob("lib/.libs/*.a")]
        needed = " ".join((tree / name).read_text() for name in LIBRARIES)
        return runner.compile_target(
            target,
            sorted(paths.GLUE.glob("*.c")),
            includes=[tree / "include", tree / "lib", tree],
            libs=[
                *(f"-Wl,--wrap={name}" for name in wrapped),
                *("-Wl,--start-group", *sorted(archives), "-Wl,--end-group"),
                *re.findall(r"(?<=[ '])-l[\w-]+", needed),
            ],
        )


def field(number, value):
    return b"\xff\xff" + bytes([number << 1, 4 + len(value)]) + wire.EVS_BYTES + value


def gate(code, arguments):
    return wire.GATE.pack(0xFFFF, 16 + len(arguments), wire.EVS_ID, 0, code, 0) + arguments


def command(verb, data=b"", secondary=False, **arguments):
    return step("C", 4 * secondary, json.dumps({"command": verb, **arguments}), 0, data)


def seeds():
    events = [step("E", 0, f"EVNT,{name},{x},2") for name in ("A", 'é"') for x in (1, 99.5)]
    fields = UDP + field(1, b"\x04TEMP".ljust(32, b"\0")) + field(2, INTEGER) + field(3, REAL)
    for protocol, each in enumerate(GATES):
        yield script(step("W", protocol, len(fields), fields, gate(*each), wire.output(1)), *events)
    for protocol, flow in enumerate(FLOWS):
        yield script(step("T", protocol, flow), *events)
    yield script(step("D", 0, r"e_type=A,e_attr1=\other"), step("D", 0, "id=7,set_max:1"))

    yield script(*map(command, ["hello", "sync", "replay"]), command("gates", types=1, ids=[1]))
    images = {"patterns": patterns.encode(patterns.SIGNATURES[:1]), "program": link(HEAD)}
    for kind, image in images.items():
        name = {"kind": kind, "name": "queries"}
        yield script(
            command("object/put", image[:9], size=len(image), **name),
            command("object/put", image[9:], size=len(image), offset=9, **name),
            command("object/list"),
            command("listen", quiet=True),
            command("object/put", image, quiet=True, **name),
            command("object/show", limit=1, **name),
            command("object/ask", question="alone", **name),
            command("object/delete", secondary=True, **name),
            command("object/delete", **name),
        )
