"""Puts questions to many switches at once, so that none holds up another."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from ryu_app.openflow import wire
from ryu_app.openflow.connection import Connection, Exchange, control_message
from ryu_app.openflow.wire import Message
from ryu_app.state.switch import Switch

Answer = dict[str, Any]
# Takes a statement's question for each datapath ID, and returns the answers that came.
Ask = Callable[[Mapping[int, str]], dict[int, Answer]]

TIMEOUT = 1.0  # Seconds.
_LONGEST = 20.0  # For a switch that is heard from all the while.

_overdue: WeakKeyDictionary[Connection, Exchange] = WeakKeyDictionary()


def responsive(switch: Switch) -> Connection | None:
    """Returns the connection to `switch`, unless it is away, unpatched or behind with an answer."""
    session = switch.session
    if not session or session.no_events:
        return None
    late = _overdue.get(session.connection)
    return None if late and not late.ended.is_set() else session.connection


def command(name: str, **arguments: Any) -> Message:
    return control_message(name, kind="program", name="queries", **arguments)


def question(statement: str, text: str) -> Message:
    return command("object/ask", question=f"statement {statement} {text}")


def ask_all(
    messages: Mapping[Switch, Sequence[Message]], timeout: float = TIMEOUT
) -> dict[int, Answer]:
    """Returns the answer to each switch's last message, by datapath ID.

    Leaves out a switch that refuses it, or is silent for `timeout` seconds."""
    started = [
        (switch.dpid, connection, connection.start(own))
        for switch, own in messages.items()
        if (connection := responsive(switch))
    ]
    answers, start = {}, time.monotonic()
    for dpid, connection, exchange in started:
        while not exchange.ended.is_set():
            deadline = min(max(start, connection.heard) + timeout, start + _LONGEST)
            if deadline <= time.monotonic():
                _overdue[connection] = exchange
                break
            exchange.ended.wait(deadline - time.monotonic())
        if exchange.complete and not exchange.errors:
            text = b"".join(part.body[wire.EXPERIMENTER.size :] for part in exchange.replies)
            if "error" not in (answer := json.loads(text.decode(errors="replace"))):
                answers[dpid] = answer
    return answers
