"""What the switch should do with a payload, and payloads to try it on."""

import functools
import math
import random
from collections import defaultdict
from typing import NamedTuple

from evs_tools import model


class Event(NamedTuple):
    type: bytes
    attr1: model.Number
    attr2: model.Number


@functools.lru_cache(maxsize=1 << 16)
def _value(field):
    return model.value(field.decode("latin-1"))


def parse(payload):
    """Returns the event in `payload`, or None."""
    fields = [field.strip(b" ") for field in payload.rstrip(b"\r\n ").split(b",", 4)]
    if len(fields) < 2 or fields[0] != b"EVNT" or not 1 <= len(fields[1]) <= 255:
        return None
    return Event(fields[1], *map(_value, [*fields[2:], b"", b""][:2]))


def passing(gate, events):
    """Returns the positions of the `events` that pass `gate`. None is not an event."""
    gates = defaultdict(lambda: model.gate(gate))
    return [i for i, e in enumerate(events) if e is None or gates[e.type](e.attr1, e.attr2)]


def counts(gate, events):
    """Returns the counts that `gate` should report after `events`."""
    real = [event for event in events if event]
    passed = len(passing(gate, real))
    both = gate.startswith("attr_cmp")
    return {
        "passed": passed,
        "dropped": len(real) - passed,
        "absent": sum(math.isnan(e.attr1) or (both and math.isnan(e.attr2)) for e in real),
        "non_events": len(events) - len(real),
    }


LONG = "a.name.that.is.too.long.for.a.key."
TYPES = ["TEMP"] * 8 + ["temp", "TEMP2", "TEM", "T", "humidity.floor2", LONG + "1", LONG + "2"]
_ODD = ["", "x", "nan", "inf", "-", ".", "1e", "0x50", "8 0", "1.2.3", "-0", "-9223372036854775808"]
_EIGHTY = ["80", "+80", "80.0", "8e1", "080", "800E-1", " 80 ", "80.00000000000001", "79.999"]


def _attribute(rng, trend):
    kind = rng.random()
    if kind < 0.05:
        return rng.choice(_ODD)
    if kind < 0.2:
        return rng.choice(_EIGHTY)
    return f"{rng.random() * (150 + trend) - 50:.{rng.randrange(3)}f}"


def random_payloads(n, seed):
    """Returns mostly events, each ending in its position. Values drift upward, so that a
    rising threshold keeps moving."""
    rng = random.Random(seed)
    payloads = []
    for i in range(n):
        tag = "EVNT" if rng.random() < 0.98 else rng.choice(["EVNX", "evnt", " EVNT ", "E"])
        first = _attribute(rng, i / 1000)
        second = first if rng.random() < 0.1 else _attribute(rng, i / 1000)
        payloads.append(f"{tag},{rng.choice(TYPES)},{first},{second},{i}".encode())
    return payloads


def position(frame):
    """Returns the position that random_payloads() put at the end of `frame`."""
    return int(frame[frame.rindex(b",") + 1 :])
