"""The rows of docs/limits.md, and the cases that stand behind them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_SCALES = {"MiB": 1 << 20, "GiB": 1 << 30}


class Row(NamedTuple):
    limit: int
    figure: str  # As a message should give it.
    status: int | None


class Case(NamedTuple):
    """`run` gets the lab and a size."""

    run: Callable
    says: str | None = None
    slow: str = ""  # "taken" if only reaching the limit takes long, and "all" if passing it does.
    valid: bool = True  # Input at the limit has no other fault.


def _rows():
    text = (Path(__file__).parents[2] / "docs/limits.md").read_text()
    for line in re.findall(r"^\|.*", text, re.MULTILINE)[2:]:
        _, name, value, past = (cell.strip() for cell in line[1:-1].split("|"))
        number, _, unit = value.partition(" ")
        status = re.match(r"\d+", past)
        limit = int(number.replace(",", "")) * _SCALES.get(unit, 1)
        yield name, Row(limit, value if unit in _SCALES else number, status and int(status[0]))


ALL_ROWS = list(_rows())
ROWS = dict(ALL_ROWS)
REFUSALS, CHECKS = {}, {}


def _register(cases, name, **options):
    def register(run):
        cases.setdefault(name, []).append(Case(run, **options))
        return run

    return register


def refusal(name, **options):
    """Marks a function that submits input of a given size. One more than the limit is refused,
    with a message that has the limit's figure, or else what `says` gives.

    If the function yields, all before that is preparation."""
    return _register(REFUSALS, name, **options)


def check(name, **options):
    """Marks a function that gets the limit, and tests both sides of it by itself."""
    return _register(CHECKS, name, **options)
