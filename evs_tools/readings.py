"""Reads columns of numbers from a CSV file, as spreadsheets and data loggers save it."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from evs_tools.errors import EvsError
from evs_tools.model import NUMBER

MAX_BYTES = 64 << 20
_HEAD = 100  # Rows that decide the delimiter and the header.
_USUAL = ("temperature", "temp", "value")
_MISSING = {"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none"}
_SUMMARY = re.compile(r"(grand |sub)?total|sum|average|mean", re.IGNORECASE)
_NUMERIC = re.compile(r"[-+\u2212]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")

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
        header, rows = _split_header(list(_rows(text, delimiter)), names)
        indexes = [_find(header, name) for name in names] or [_obvious(header, rows)]
        _check_shape(header, rows, max(indexes))
        return [Column(header[i], _numbers(rows, i, decimal, delimiter)) for i in indexes]
    except (ValueError, LookupError, csv.Error) as error:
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
    return text.rstrip("\x1a")


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells) and not cells[0].startswith("# "):
            if "\n" in cells[-1] and text.count('"') % 2:
                raise ValueError("a quotation mark is never closed")
            yield reader.line_num, cells


def _regularity(text: str, delimiter: str) -> int:
    """Returns how many of the first rows `delimiter` splits into the same number of cells."""
    widths = Counter(len(cells) for _, cells in islice(_rows(text[: 1 << 17], delimiter), _HEAD))
    best = max((count for width, count in widths.items() if width > 1), default=0)
    return best if 2 * best >= widths.total() else -(delimiter != ",")


def _split_header(rows: list[Row], names: Sequence[str]) -> tuple[list[str], list[Row]]:
    """Returns the header and the rows under it, without titles, units or repeats of it."""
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
    return header, [row for row in rows if row[1] != header]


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


def _check_shape(header: list[str], rows: list[Row], last_needed: int) -> None:
    if not rows:
        raise ValueError("it has no readings")
    for line, cells in rows:
        if len(cells) <= last_needed or any(cells[len(header) :]):
            raise ValueError(f"line {line} has {len(cells)} cells, but the header {len(header)}")
    line, cells = rows[-1]
    if _SUMMARY.fullmatch(cells[0].rstrip(":")) and cells[0] != rows[0][1][0]:
        raise ValueError(f"line {line} looks like a summary ({cells[0]!r}); remove it")


def _numbers(rows: list[Row], index: int, decimal: str | None, delimiter: str) -> list[str]:
    """Returns a column as plain decimals. The column as a whole shows its decimal mark."""
    marks = {decimal} if decimal else set(_FORMS)
    plain: dict[str, dict[str, str]] = {}  # By cell, then by decimal mark.
    doubt = None
    for line, cells in rows:
        if (cell := cells[index]) in plain:
            continue
        plain[cell] = meanings = _meanings(cell)
        if not marks & meanings.keys():
            problem = "has another decimal mark than expected" if meanings else "is not a number"
            raise ValueError(f"line {line}: {cell[:40]!r} {problem}")
        marks &= meanings.keys()
        # Where commas part the cells, a point is a decimal point.
        if len(set(meanings.values())) > 1 and ("," in cell or delimiter == ";"):
            doubt = doubt or f"line {line}: {cell!r} can be read in two ways"
    if doubt and len(marks) > 1:
        raise ValueError(f"{doubt}; give the decimal mark with --decimal")
    mark = "." if "." in marks else ","
    return [plain[cells[index]][mark] for _, cells in rows]


def _meanings(cell: str) -> dict[str, str]:
    """Returns `cell` as a plain decimal, for each decimal mark under which it is a number."""
    if cell.casefold() in _MISSING:
        return dict.fromkeys(_FORMS, "")
    cell = cell.replace("\u2212", "-")
    meanings = {}
    for mark, form in _FORMS.items():
        if len(cell) <= 100 and form.fullmatch(cell):
            text = re.sub(rf"[^-+\deE{mark}]", "", cell).replace(",", ".")
            if NUMBER.fullmatch(text):
                meanings[mark] = text
    return meanings
