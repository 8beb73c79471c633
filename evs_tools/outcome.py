"""Accounts for every event of a stream, keeping loss apart from wrong verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass

from evs_tools import model
from evs_tools.traffic import Delivery


@dataclass(frozen=True)
class Outcome:
    sent: int
    delivered: int
    filtered: int  # Discarded on purpose, by the count of whoever ran the rules.
    lost: int  # Neither delivered nor filtered: a queue overflowed.
    reordered: int
    wrong: int


def account(
    rules: Sequence[model.Rule],
    rows: Sequence[str],
    expected: Sequence[bool],
    delivery: Delivery,
    filtered: int,
) -> Outcome:
    """Judges the `delivery` of `rows`, of which the model has selected those `expected`.

    A wrong verdict is an event that arrives although the rules reject it, arrives twice or
    altered, or is filtered beyond those that the rules reject. Without loss that count is exact.
    With loss, each lost event that should have been filtered can hide one wrongly filtered."""
    sent, sink = delivery.source["sent"], delivery.sink
    delivered = sink["received"] - sink["duplicates"]
    lost = sent - delivered - filtered
    wrongly_passed = sink["unexpected"]
    altered = sink["foreign"]

    if delivery.datagrams:
        intact = [row for text in delivery.datagrams if (row := _original(text, rows))]
        altered = len(delivery.datagrams) - len(intact)
        if lost > 0:
            # An event that never reached a gate has not raised its threshold.
            wrongly_passed = min(wrongly_passed, model.verdicts(rules, intact).count(False))

    if lost > 0:
        wrongly_filtered = max(filtered - (sent - sum(expected) - sink["unexpected"]), 0)
    else:
        wrongly_filtered = sink["missing"]
    wrong = wrongly_passed + wrongly_filtered + altered + sink["duplicates"]
    return Outcome(sent, delivered, filtered, max(lost, 0), sink["reordered"], wrong)


def _original(datagram: str, rows: Sequence[str]) -> str | None:
    """Returns the row that `datagram` claims to carry, if it does."""
    head, *tail = datagram.rsplit(",", 2)
    if len(tail) == 2 and tail[1].isdecimal() and int(tail[1]) < len(rows):
        row = rows[int(tail[1])]
        return row if head == f"EVNT,{row}" else None
    return None
