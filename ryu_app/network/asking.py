"""Talks with statements on many switches at once, so that no switch holds up another."""

import json
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ryu_app.openflow import wire
from ryu_app.openflow.connection import Connection, Exchange, control_message, control_reply
from ryu_app.openflow.wire import Message
from ryu_app.state.switch import Switch

Answer = dict[str, Any]

TIMEOUT = 1.0  # Seconds.
_LONGEST = 20.0  # For a switch that is heard from all the while.

_overdue: WeakKeyDictionary[Connection, Exchange] = WeakKeyDictionary()


class Note(NamedTuple):
    """What a statement says unasked, to a connection that has sent LISTEN."""

    dpid: int
    statement: str
    body: Answer


LISTEN = control_message("listen", quiet=True)


def read_note(dpid: int, whole: bytes) -> Note | None:
    """Takes a control message that answers no exchange. It may be a quiet question's refusal."""
    try:
        said = json.loads(whole[wire.HEADER.size + wire.EXPERIMENTER.size :])
        return Note(dpid, str(said["statement"]), dict(said["note"]))
    except (ValueError, TypeError, KeyError):
        return None


def responsive(switch: Switch) -> Connection | None:
    """Returns the connection to `switch`, unless it is away, unpatched or behind with an answer."""
    session = switch.session
    if not session or session.no_events:
        return None
    late = _overdue.get(session.connection)
    return None if late and not late.ended.is_set() else session.connection


def command(name: str, **arguments: Any) -> Message:
    return control_message(name, kind="program", name="queries", **arguments)


def question(statement: str, text: str, **options: bool) -> Message:
    """With `quiet`, it gets no answer."""
    return command("object/ask", question=f"statement {statement} {text}", **options)


def ask_each(
    switches: Mapping[int, Switch], name: str, texts: Mapping[int, str], timeout: float = TIMEOUT
) -> dict[int, Answer]:
    """Puts a question to the statement `name` on each of some switches, by datapath ID."""
    return ask_all({switches[d]: [question(name, text)] for d, text in texts.items()}, timeout)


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
        answered = exchange.complete and not exchange.errors
        if answered and "error" not in (answer := control_reply(exchange.replies)):
            answers[dpid] = answer
    return answers
