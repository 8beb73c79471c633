"""First inputs for patterns.c, from the controller's encoder."""

import random

from evs_tools import frames
from ryu_app.patterns.signature import Pattern, Scope, Signature, encode
from tests.fuzz.script import script, step

VARIANTS = range(4)  # The last is the best one, behind a gate.

SIGNATURES = [
    Signature(1, "", (Pattern(b"GET /"), Pattern(b"admin", True)), Scope.TCP, (), ((80, 80),)),
    Signature(2, "", (Pattern(b"a", True), Pattern(b"\0")), Scope.BOTH),
    Signature(3, "", (Pattern(b"ab" * 20),), Scope.BOTH | Scope.EITHER_WAY, ((1, 90), (95, 99))),
    Signature(4, "", (Pattern(b"min"),), Scope.UDP),
]


def udp(payload, stream=0, copies=1):
    return step("U", stream, copies - 1, payload)


def tcp(payload, stream=0, jump=0, flags=frames.ACK):
    return step("T", stream, 0, jump.to_bytes(4, signed=True), flags, payload)


def seeds():
    rng = random.Random(0)
    for variant in VARIANTS:
        put = step("P", variant, encode(SIGNATURES))
        in_order = tcp("GE"), tcp("T /x"), step("B"), tcp("ADmin"), tcp("GET /"), tcp("A\0", 3)
        yield script(put, udp("admin"), udp("ab", 1, 250), *in_order, put, tcp("GET /"))
        irregular = tcp("admin", jump=-5), tcp("x", jump=9), tcp("", flags=frames.SYN)
        yield script(put, tcp("GET /"), tcp("admin"), *irregular, tcp("a", flags=frames.FIN))
        restart = tcp("admin"), tcp("x", flags=frames.SYN)  # In one batch.
        yield script(put, tcp("GET /"), step("B"), *restart)

        # The size of a set and its shortest pattern decide which filters it gets.
        for n, shortest in [(8, 2), (70, 3), (70, 4), (70, 6)]:
            texts = [bytes(rng.choices(b"abAB\0z", k=shortest + i % 7)) for i in range(n)]
            signatures = [
                Signature(i + 1, "", (Pattern(text, i % 3 == 0),)) for i, text in enumerate(texts)
            ]
            packets = udp(b"".join(texts[:9]), copies=3), tcp(texts[1][:2]), tcp(texts[1][2:])
            yield script(step("P", variant, encode(signatures)), *packets)
