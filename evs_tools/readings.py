"""Reads columns of numbers from a CSV file, as spreadsheets and data loggers save it."""

import csv
import io
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from evs_tools.errors import EvsError
from evs_tools.model import NUMBER

MAX_BYTES = 64 << 20
MAX_LINES = 5_000_000
MAX_NUMBER = 100  # Characters.
_HEAD = 100  # Rows that decide the delimiter and the header.
_USUAL = ("temperature", "temp", "value")
_MISSING = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
_SUMMARY = re.compile(r"(grand |sub)?total|sum|average|mean", re.IGNORECASE)
_NUMERIC = re.compile(r"[-+\u2212]?[.,]*+\d[\d.,]*+([eE][-+]?\d+)?")

# A number with each decimal mark, and perhaps with its thousands marked.
_FORMS = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{group} '\u00a0\u202f]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, group in ((".", ","), (",", "."))
}

Row = tuple[int, list[str]]  # A line number and its cells.


@dataclass
class Column:
    name: str
    values: list[str]  # As events carry them: plain decimals, and "" for an absent one.


def read(
    path: Path, names: Sequence[str], encoding: str = "utf-8-sig", decimal: str | None = None
) -> list[Column]:
    """Returns the columns called `names`, in either case; or without names, the obvious one.

    The columns of a file without a header are called 1, 2 and so on. `decimal` is the decimal
    mark, for a file that does not show it."""
    try:
        text = _text(path, encoding)
        delimiter = max(";\t|,", key=lambda d: _regularity(text, d))
        rows = _rows(text, delimiter)
        header, first_rows = _split_header(list(islice(rows, 2 * _HEAD)), names)
        indexes = [_find(header, name) for name in names] or [_obvious(header, first_rows)]
        lines, columns = _cells(header, chain(first_rows, rows), indexes)
        return [
            Column(header[index], _numbers(cells, lines, decimal, delimiter))
            for index, cells in zip(indexes, columns, strict=True)
        ]
    except (ValueError, LookupError) as error:
        raise EvsError(f"{path}: {error}") from error


def _text(path: Path, encoding: str) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    advice = "save it as CSV in UTF-8, or name its encoding with --encoding, such as utf-16"
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        raise ValueError(f"it is not {encoding.removesuffix('-sig')} text; {advice}") from error
    if "\0" in text:
        raise ValueError(f"it holds zero bytes; {advice}")
    if max(text.count("\n"), text.count("\r")) > MAX_LINES:
        raise ValueError(f"it has more than the limit of {MAX_LINES:,} lines")
    return text.rstrip("\x1a")


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    unpaired = text.count('"') % 2
    try:
        for row in reader:
            cells = [*map(str.strip, row)]
            if any(cells) and not cells[0].startswith("# "):
                if unpaired and "\n" in cells[-1]:
                    raise ValueError("a quotation mark is never closed")
                yield reader.line_num, cells
    except csv.Error as error:
        fix = "; is a quotation mark never closed?" * unpaired
        raise ValueError(f"line {reader.line_num}: {error}{fix}") from None


def _regularity(text: str, delimiter: str) -> int:
    """Returns how many of the first rows `delimiter` splits into the same number of cells."""
    widths = Counter(len(cells) for _, cells in islice(_rows(text[: 1 << 17], delimiter), _HEAD))
    best = max((count for width, count in widths.items() if width > 1), default=0)
    return best if 2 * best >= widths.total() else -(delimiter != ",")


def _split_header(rows: list[Row], names: Sequence[str]) -> tuple[list[str], list[Row]]:
    """Returns the header and the rows under it, without titles or units."""
    if not rows:
        raise ValueError("it is empty")
    wanted = {name.casefold() for name in names or _USUAL if not name.isdigit()}
    head = [cells for _, cells in rows[:_HEAD]]
    candidates = [i for i, cells in enumerate(head) if wanted & {c.casefold() for c in cells}]
    if candidates and not any(map(_NUMERIC.fullmatch, head[candidates[0]])):
        candidates = [i for i in candidates if not any(map(_NUMERIC.fullmatch, head[i]))]
    elif not names or len(candidates) != 1:
        # The widest row of words above the data.
        width = max(sum(map(bool, cells)) for cells in head)
        candidates = []
        for i, cells in enumerate(head):
            if not any(map(_NUMERIC.fullmatch, cells)):
                candidates.append(i)
            elif sum(map(bool, cells)) == width:
                break
    if not candidates:
        return [str(i + 1) for i in range(max(map(len, head)))], rows
    start = max(candidates, key=lambda i: sum(map(bool, head[i])))
    header, rows = head[start], rows[start + 1 :]
    if len(header) > 1 and rows and not re.search(r"\b\d", " ".join(rows[0][1]), re.ASCII):
        del rows[0]  # Units.
    return header, rows


def _find(header: list[str], name: str) -> int:
    found = [i for i, cell in enumerate(header) if cell.casefold() == name.strip().casefold()]
    if len(found) != 1:
        problem = "several columns are" if found else "no column is"
        raise ValueError(f"{problem} called {name!r}; the columns are {_listed(header)}")
    return found[0]


def _obvious(header: list[str], rows: list[Row]) -> int:
    for name in _USUAL:
        if name in map(str.casefold, header):
            return _find(header, name)
    numeric = {i for _, cells in rows[:_HEAD] for i, c in enumerate(cells) if _NUMERIC.fullmatch(c)}
    if len(header) > 1 and len(numeric) != 1:
        raise ValueError(f"choose a column with --column; the columns are {_listed(header)}")
    return min(numeric, default=0)


def _listed(header: list[str]) -> str:
    return ", ".join(repr(cell[:40]) for cell in header[:50])


def _cells(
    header: list[str], rows: Iterable[Row], indexes: Sequence[int]
) -> tuple[Sequence[int], list[list[str]]]:
    """Returns the line of each row but for repeats of the header, and the columns at `indexes`."""
    lines, picked = array("I"), list[str]()
    width, needed, first, last = len(header), max(indexes), None, ""
    for line, cells in rows:
        if len(cells) != width and (len(cells) <= needed or any(cells[width:])):
            raise ValueError(f"line {line} has {len(cells)} cells, but the header {width}")
        if cells != header:
            lines.append(line)
            for index in indexes:
                picked.append(cells[index])
            last = cells[0]
            first = last if first is None else first
    if not lines:
        raise ValueError("it has no readings")
    if _SUMMARY.fullmatch(last.rstrip(":")) and last != first:
        raise ValueError(f"line {lines[-1]} looks like a summary ({last!r}); remove it")
    return lines, [picked[start :: len(indexes)] for start in range(len(indexes))]


def _numbers(
    cells: list[str], lines: Sequence[int], decimal: str | None, delimiter: str
) -> list[str]:
    """Returns a column as plain decimals. The column as a whole shows its decimal mark."""

    def about(cell: str) -> str:
        return f"line {lines[cells.index(cell)]}: {cell[:40]!r}"

    # For each mark that is still possible, what each cell means.
    plain: dict[str, dict[str, str]] = {mark: {} for mark in decimal or _FORMS}
    for cell in dict.fromkeys(cells):
        for mark in list(plain):
            if (text := _meaning(cell, mark)) is not None:
                plain[mark][cell] = text
            else:
                del plain[mark]
        if not plain:
            raise ValueError(f"{about(cell)} {_problem(cell)}")
    for cell, text in plain["."].items() if len(plain) > 1 else ():
        # Where commas part the cells, a point is a decimal point.
        if text != plain[","][cell] and ("," in cell or delimiter == ";"):
            fix = "give the decimal mark with --decimal"
            raise ValueError(f"{about(cell)} can be read in two ways; {fix}")
    return [*map(next(iter(plain.values())).__getitem__, cells)]


def _problem(cell: str) -> str:
    if len(cell) > MAX_NUMBER:
        return f"is not a number of up to {MAX_NUMBER} characters"
    if any(_meaning(cell, mark) for mark in _FORMS):
        return "has another decimal mark than expected"
    return "is not a number"


def _meaning(cell: str, mark: str) -> str | None:
    """Returns `cell` as a plain decimal, if it is a number under the decimal mark `mark`."""
    if len(cell) > MAX_NUMBER:
        return None
    if mark == "." and NUMBER.fullmatch(cell):
        return cell
    if cell.casefold() in _MISSING:
        return ""
    if not _FORMS[mark].fullmatch(cell := cell.replace("\u2212", "-")):
        return None
    text = re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", ".")
    return text if NUMBER.fullmatch(text) else None
