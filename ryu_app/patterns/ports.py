"""The ports in a rule's header."""

import re
from collections.abc import Mapping

from ryu_app.patterns.signature import MAX_LIST, PatternError, Ports

_ALL = (1 << 65536) - 1
_MAX_DEPTH = 16


class PortReader:
    """Evaluates port expressions. A variable that nobody defined may be any ports at all."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self.variables = variables
        self.undefined: set[str] = set()
        self._known: dict[str, Ports] = {}
        self._values: dict[tuple[str, bool], int] = {}

    def read(self, text: str) -> Ports:
        if text not in self._known:
            bits = self._evaluate(text, True, 0)
            if not bits:
                raise PatternError(f"{text} leaves no port")
            self._known[text] = () if bits == _ALL else _ranges(bits)
        return self._known[text]

    def _evaluate(self, text: str, widest: bool, depth: int) -> int:
        """Returns a bit for each port that `text` may mean if `widest`, or else must mean."""
        if depth > _MAX_DEPTH:
            raise PatternError(
                f"the ports {text[:40]} are nested over {_MAX_DEPTH} deep, or in a circle"
            )
        if text.startswith("!"):
            return _ALL ^ self._evaluate(text[1:], not widest, depth + 1)
        if text.startswith("[") and text.endswith("]"):
            return self._evaluate_list(_split(text[1:-1]), widest, depth + 1)
        if text.startswith("$"):
            return self._evaluate_variable(text[1:], widest, depth + 1)
        if text.lower() == "any":
            return _ALL
        if match := re.fullmatch(r"([0-9]{1,5})|([0-9]{0,5}):([0-9]{0,5})", text):
            low, high = int(match[1] or match[2] or 0), int(match[1] or match[3] or 65535)
            if low <= high <= 65535:
                return (2 << high) - (1 << low)
        raise PatternError(f"{text[:40]!r} is not a port, a range or a list of them")

    def _evaluate_list(self, items: list[str], widest: bool, depth: int) -> int:
        included = _ALL if all(item.startswith("!") for item in items) else 0
        allowed = _ALL
        for item in items:
            if item.startswith("!"):
                allowed &= self._evaluate(item, widest, depth)
            else:
                included |= self._evaluate(item, widest, depth)
        return included & allowed

    def _evaluate_variable(self, name: str, widest: bool, depth: int) -> int:
        if name not in self.variables:
            self.undefined.add(name)
            return _ALL if widest else 0
        if (name, widest) not in self._values:
            text = "[" + "".join(self.variables[name].split()) + "]"
            self._values[name, widest] = self._evaluate(text, widest, depth)
        return self._values[name, widest]


def _ranges(bits: int) -> Ports:
    """Returns the runs of ones in `bits`, or none if they are too many."""
    edges, ends = bits ^ bits << 1, []
    if edges.bit_count() > 2 * MAX_LIST:
        return ()
    while edges:
        ends.append(edges.bit_length() - 1)
        edges ^= 1 << ends[-1]
    return tuple((low, end - 1) for low, end in zip(ends[::-2], ends[-2::-2], strict=True))


def _split(text: str) -> list[str]:
    """Splits at the commas that are outside brackets."""
    items, depth, start = [], 0, 0
    for mark in re.finditer(r"[\[\],]", text):
        depth += {"[": 1, "]": -1, ",": 0}[mark[0]]
        if mark[0] == "," and not depth:
            items.append(text[start : mark.start()])
            start = mark.end()
    return [*items, text[start:]]
