"""Words rules for a terminal."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

Rule = dict[str, Any]  # An item of GET /switches/{dpid}/rules.
_PROTOCOL = ("dl_type", "eth_type", "nw_proto", "ip_proto")


def plain(value: Any) -> str:
    """Returns a value from a rule or an event, with nothing in it that a terminal would obey."""
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value)


def match_text(rule: Rule, brief: bool = False) -> str:
    """With `brief`, leaves out the protocol that an event field implies."""
    match = rule["rule"]["match"]
    implied = _PROTOCOL if brief and any(key.startswith("e_") for key in match) else ()
    return " ".join(f"{key}={plain(v)}" for key, v in match.items() if key not in implied) or "any"


def actions_text(rule: Rule) -> str:
    def word(action: dict[str, Any]) -> str:
        operands = [plain(value) for key, value in action.items() if key != "type"]
        return ":".join([action["type"].lower(), *operands])

    return " ".join(map(word, rule["rule"]["actions"])) or "drop"


def state_text(rule: Rule) -> str:
    """Returns the state of a rule's gates, by event type."""
    words = []
    for gate in rule["gates"]:
        shown = gate.get("state", [])
        for state in shown:
            facts = " ".join(f"{k}={plain(v)}" for k, v in state.items() if k != "type")
            words.append(f"{plain(state.get('type'))}: {facts}")
        if (more := gate.get("n_types", 0) - len(shown)) > 0:
            words.append(f"and {more} more")
    return "; ".join(words)


def verdicts(rule: Rule) -> tuple[int, int] | None:
    """Returns how many events passed all of a rule's gates, and how many any of them dropped."""
    gates = rule["gates"]
    return (gates[-1]["passed"], sum(gate["dropped"] for gate in gates)) if gates else None


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        wraps = heading in ("match", "actions", "state")
        grid.add_column(heading, no_wrap=not wraps, overflow="fold")
    for row in rows:
        grid.add_row(*(Text("" if cell is None else str(cell)) for cell in row))
    return grid
