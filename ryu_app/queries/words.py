"""Cuts the text of queries into statements, and those into words."""

import re
from array import array
from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate, islice

from ryu_app.queries.errors import Place, mistake

MAX_FILE = 16 << 20
MAX_LISTED_WORDS = 4_000_000  # In a statement, with those of its lists.

# A group that is repeated possessively has to be atomic too, or Python 3.11.2 keeps a failed turn.
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_QUOTED = r"""'(?:[^'\r\n]++|'')*+'|"(?:[^"\r\n]++|"")++" """
_BLANK = r"[\s\ufeff]++|--[^\r\n]*+|/\*.*?\*/"
_OPEN_COMMENT = r"/\*.*"
_FLAGS = re.VERBOSE | re.DOTALL
_STATEMENT = re.compile(
    rf"""(?>{_BLANK}|;++)*+ ((?>[^;'"/-]++|{_QUOTED}|{_BLANK}|{_OPEN_COMMENT}|[^;])*+;?)""", _FLAGS
)
_WORD = re.compile(
    rf"([^\W\d]\w*+|{_NUMBER}|{_QUOTED}|[<>=!]=|<>|{_OPEN_COMMENT}|.) ((?>{_BLANK})*+)", _FLAGS
)


def has_line_comment(text: str) -> bool:
    found = re.finditer(rf"{_QUOTED}|{_BLANK}|{_OPEN_COMMENT}", text, _FLAGS)
    return "--" in text and any(each[0].startswith("--") for each in found)


class Passage:
    """The text of one statement, from its first word to any semicolon, and where it starts."""

    __slots__ = "_ends", "start", "text"

    def __init__(self, text: str, start: Place) -> None:
        self.text, self.start = text, start
        self._ends: array[int] | None = None

    def place(self, offset: int) -> Place:
        if self._ends is None:
            self._ends = array("I", (each.end() for each in re.finditer("\n", self.text)))
        line, column = self.start
        if n_lines := bisect(self._ends, offset):
            return Place(line + n_lines, offset - self._ends[n_lines - 1] + 1)
        return Place(line, column + offset)

    def words(self) -> tuple[list[str], "array[int]"]:
        """Returns the words, and their offsets. A character that starts no word is one."""
        pieces = _WORD.split(self.text, MAX_LISTED_WORDS)
        if pieces[-1]:
            cause = f"a statement has at most {MAX_LISTED_WORDS:,} words and signs, with its lists"
            raise mistake(self.start, cause)
        return pieces[1::3], array("I", islice(accumulate(map(len, pieces)), 0, None, 3))


def passages(text: str) -> Iterator[Passage]:
    line, line_start, counted = 1, 0, 0
    for found in _STATEMENT.finditer(text):
        if found[1]:
            start = found.start(1)
            line += text.count("\n", counted, start)
            line_start = text.rfind("\n", counted, start) + 1 or line_start
            counted = start
            yield Passage(found[1], Place(line, start - line_start + 1))
