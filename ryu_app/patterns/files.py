"""Reads a set file of either kind: a plain list, or IDS rules."""

import codecs
from collections.abc import Mapping
from typing import Literal

from ryu_app.patterns import ids, syntax
from ryu_app.patterns.contents import needed_patterns, read_contents
from ryu_app.patterns.signature import (
    MAX_LIST,
    MAX_PATTERN_LENGTH,
    MAX_SIGNATURES,
    Pattern,
    PatternError,
    PatternSet,
    Signature,
    check_size,
)

Format = Literal["auto", "list", "rules"]

MAX_FILE = 128 << 20
MAX_LINES = 2_000_000
MAX_OPTIONS = 4_000_000

_NOT_TEXT = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "is UTF-16: save it as UTF-8",
    (b"\x1f\x8b\x08", b"PK\x03\x04\x14\x00"): "is compressed: unpack it first",
    (b"\xd4\xc3\xb2\xa1\x02\x00", b"\n\r\r\n"): "is a capture, not a set of patterns",
}


def as_text(data: bytes) -> str:
    """Returns a file with plain line ends, and one character for each of its other bytes."""
    for signs, problem in _NOT_TEXT.items():
        if data.startswith(signs):
            raise PatternError(f"the file {problem}")
    if len(data) > MAX_FILE:
        raise PatternError(f"a file may have at most {MAX_FILE >> 20} MiB")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    for sign, most, what in (b"\n", MAX_LINES, "lines"), (b";", MAX_OPTIONS, "semicolons"):
        if data.count(sign) > most:
            raise PatternError(f"a file may have at most {most:,} {what}")
    # Files that were joined have a byte-order mark each.
    data = data.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
    return data.decode("latin-1")


def read_set(
    data: bytes,
    format: Format = "auto",
    *,
    nocase: bool = False,
    variables: Mapping[str, str] | None = None,
) -> PatternSet:
    """Imports a set file, or raises PatternError.

    `nocase` makes every pattern case-insensitive. `variables` give the ports that rules name."""
    text = as_text(data)
    if format == "rules" or (format == "auto" and syntax.has_rules(text)):
        result = ids.read_rules(text, variables or {})
    else:
        result = _read_list(text)
    if nocase:
        result.signatures = [_without_case(signature) for signature in result.signatures]

    if not result.signatures:
        why = "".join(f"; line {line}: {reason}" for line, _, reason in result.uncovered[:3])
        raise PatternError(f"the file has no usable pattern{why}")
    check_size(result.signatures)
    return result


def _without_case(signature: Signature) -> Signature:
    patterns = (Pattern(pattern.text, True).canonical() for pattern in signature.patterns)
    return signature._replace(patterns=tuple(dict.fromkeys(patterns)))


def _read_list(text: str) -> PatternSet:
    if "\0" in text:
        number = text.count("\n", 0, text.index("\0")) + 1
        fix = 'save it as UTF-8, and write a zero byte as content:"|00|";'
        raise PatternError(f"line {number}: this has zero bytes, as UTF-16 does; {fix}")
    first_lines: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip(" \t"):
            first_lines.setdefault(line, number)
            if len(first_lines) > MAX_SIGNATURES:
                raise PatternError(
                    f"line {number}: a list may have at most {MAX_SIGNATURES:,} patterns"
                )

    result = PatternSet()
    for line, number in first_lines.items():
        raw = line.encode("latin-1")
        try:
            patterns = _read_contents(line) if line.startswith('content:"') else _literal(raw)
        except PatternError as error:
            raise PatternError(f"line {number}: {error}") from error
        result.signatures.append(Signature(number, raw.decode(errors="backslashreplace"), patterns))

    for surprise, lines in {
        "a list has no comments, so a line that starts with # is a pattern": [
            number for line, number in first_lines.items() if line[0] == "#"
        ],
        "this is not UTF-8, and its bytes are sought as they are": [
            number for line, number in first_lines.items() if not _is_utf8(line)
        ],
        "spaces at either end of a line are part of its pattern": [
            number for line, number in first_lines.items() if line != line.strip(" \t")
        ],
    }.items():
        if lines:
            more = f" and {len(lines) - 1:,} more" if lines[1:] else ""
            result.notes.append(f"line {lines[0]}{more}: {surprise}")
    return result


def _is_utf8(line: str) -> bool:
    return line.isascii() or "\ufffd" not in line.encode("latin-1").decode(errors="replace")


def _literal(text: bytes) -> tuple[Pattern, ...]:
    if len(text) > MAX_PATTERN_LENGTH:
        raise PatternError(
            f"a pattern may have at most {MAX_PATTERN_LENGTH:,} bytes; this has {len(text):,}"
        )
    return (Pattern(text),)


def _read_contents(line: str) -> tuple[Pattern, ...]:
    options = syntax.parse_options(line)
    if sum(name == "content" for name, _ in options) > MAX_LIST:
        raise PatternError(f"a line may have at most {MAX_LIST} contents")
    for name, value in options:
        text, modifiers = syntax.parse_content(value) if name == "content" else (b"", [name])
        if text is None or set(modifiers) - {"nocase"}:
            raise PatternError("a list takes only positive contents and nocase")
        _literal(text)
    return needed_patterns(read_contents(options))
