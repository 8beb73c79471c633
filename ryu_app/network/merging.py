"""Brings the switches' parts of a window to one of them, which merges them and sends the result."""

import time
from collections.abc import Mapping

from ryu_app.network import asking
from ryu_app.network.asking import Answer
from ryu_app.state.switch import Switch

_CHUNK = 60_000  # Hexadecimal digits in a message.
_RETRY = 0.005  # Seconds, at first.
_MERGING = 10.0  # Seconds that a switch may take over one part.


def _fetch(name: str, end: int, switches: Mapping[int, Switch], wait: float) -> dict[int, Answer]:
    parts: dict[int, Answer] = {}
    waiting, deadline, pause = list(switches), time.monotonic() + wait, _RETRY
    while waiting:
        is_last = time.monotonic() >= deadline  # A silent switch can make one round take it all.
        answers = asking.ask_each(switches, name, dict.fromkeys(waiting, f"part {end}"), wait)
        parts |= {dpid: a for dpid, a in answers.items() if a["state"] in ("held", "empty")}
        waiting = [dpid for dpid, a in answers.items() if a["state"] == "open"]
        if not waiting or is_last:
            break
        time.sleep(max(min(pause, deadline - time.monotonic()), 0))
        pause *= 2
    return parts


def merge(name: str, end: int, switches: Mapping[int, Switch], wait: float) -> list[int] | None:
    """Has the window of statement `name` that ends at `end`, in milliseconds, sent.

    Returns the switches that it lacked, or None if it was not sent."""
    parts = _fetch(name, end, switches, wait)
    holders = [switches[dpid] for dpid, part in parts.items() if part["state"] == "held"]
    missing = sorted(switches.keys() - parts.keys())
    texts = ["begin"]
    for data in filter(None, (part["data"] for part in parts.values())):
        texts += [f"add {data[at : at + _CHUNK]}" for at in range(0, len(data), _CHUNK)]
        texts.append("merge")
    texts.append(f"send {end} {any(part['partial'] for part in parts.values()):d} {len(missing)}")

    messages = [asking.question(name, text) for text in texts]
    if not any(asking.ask_all({root: messages}, _MERGING) for root in holders):
        return None
    asking.ask_each(switches, name, dict.fromkeys(parts, f"release {end}"), wait)
    return missing
