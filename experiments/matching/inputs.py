"""The patterns and payloads that the matching experiments run on."""

import random
from collections.abc import Iterable, Sequence
from pathlib import Path

from evs_tools import paths, process
from evs_tools.errors import EvsError
from evs_tools.scan import compile_reader
from ryu_app.patterns import files, ids, syntax
from ryu_app.patterns.contents import read_contents
from ryu_app.patterns.signature import MAX_PATTERN_LENGTH, Pattern, PatternError

DATA = paths.PACKAGE.parent.parent / "shared" / "data"
FULL_PAYLOAD = 1460


def data_files(glob: str) -> list[Path]:
    """Returns some of the real inputs, which are kept beside the checkout."""
    found = sorted(DATA.glob(glob))
    if not found:
        raise EvsError(f"the real inputs are not at {DATA}")
    return found


def fast_patterns(sources: Iterable[Path]) -> list[Pattern]:
    """Returns the distinct patterns of plain lists, or the fast pattern of each IDS rule: the
    content that it marks so, or else its longest."""
    chosen: dict[bytes, Pattern] = {}
    for source in sources:
        try:
            data = source.read_bytes()
            text = files.as_text(data)
            if syntax.has_rules(text):
                patterns = [p for _, _, rule in ids.parse_rules(text, {}, []) for p in _fast(rule)]
            else:
                patterns = [p for s in files.read_set(data).signatures for p in s.patterns]
            if not patterns:
                raise PatternError("no rule has a positive content")
        except PatternError as error:
            raise EvsError(f"{source}: {error}") from error
        for pattern in patterns:
            chosen.setdefault(pattern.text, pattern)
    return list(chosen.values())


def _fast(rule: syntax.Rule) -> list[Pattern]:
    try:
        contents = read_contents(rule.options)
    except PatternError:
        return []
    contents.sort(key=lambda content: (content.fast, len(content.text)), reverse=True)
    return [Pattern(content.text[:MAX_PATTERN_LENGTH], content.nocase) for content in contents[:1]]


def capture_payloads(captures: Sequence[Path]) -> list[bytes]:
    """Returns the UDP and TCP payloads that are not empty."""
    program = compile_reader("payloads", [Path(__file__).with_name("payloads.c")])
    with process.scratch_dir() as scratch:
        process.run(program, scratch / "payloads", *captures)
        data = (scratch / "payloads").read_bytes()
    payloads, end = [], 0
    while end < len(data):
        start, end = end + 3, end + 3 + int.from_bytes(data[end : end + 2])
        payloads.append(data[start:end])
    if not payloads:
        raise EvsError("the captures hold no UDP or TCP payload")
    return payloads


def text_of(payloads: Iterable[bytes]) -> bytes:
    """Joins the payloads that are text."""
    printable = bytes(range(32, 127)) + b"\t\r\n"
    return b"".join(p for p in payloads if len(p.translate(None, printable)) < len(p) / 20)


def cut(data: bytes, size: int) -> list[bytes]:
    return [data[i : i + size] for i in range(0, len(data) - size + 1, size)]


def random_payloads(count: int) -> list[bytes]:
    return cut(random.Random(0).randbytes(count * FULL_PAYLOAD), FULL_PAYLOAD)
