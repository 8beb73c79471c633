"""The patterns and payloads that the matching experiments run on."""

import random
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from evs_tools import process
from evs_tools.cc import compile_c
from evs_tools.errors import EvsError
from evs_tools.readers import compile_reader
from ryu_app.patterns import files, ids, syntax
from ryu_app.patterns.contents import read_contents
from ryu_app.patterns.signature import MAX_PATTERN_LENGTH, Pattern, PatternError

FULL_PAYLOAD = 1460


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


def write_records(path: Path, records: Iterable[Pattern]) -> Path:
    """Writes a file for records.h."""
    path.write_bytes(b"".join(len(t).to_bytes(2) + bytes([nocase]) + t for t, nocase in records))
    return path


def read_records(path: Path) -> list[bytes]:
    data, records, end = path.read_bytes(), [], 0
    while end < len(data):
        start, end = end + 3, end + 3 + int.from_bytes(data[end : end + 2])
        records.append(data[start:end])
    return records


def costly_payloads(patterns: Iterable[Pattern], count: int, size: int, hit: bool) -> list[bytes]:
    """Returns payloads that are built to pass the filters, and to match as well if `hit`."""
    program = compile_c("adversary", [Path(__file__).with_name("adversary.c")])
    with process.scratch_dir() as scratch:
        names = write_records(scratch / "patterns", patterns), scratch / "payloads"
        process.run(program, *names, count, size, "hit" if hit else "miss")
        return read_records(names[1])


def sample_patterns(real: Sequence[Pattern], count: int) -> list[Pattern]:
    """Returns `count` of the `real` patterns of four bytes or more. If those are too few, host
    names that are made from their words fill the set."""
    rng = random.Random(0)
    usable = [pattern for pattern in real if len(pattern.text) >= 4]
    chosen = dict.fromkeys(rng.sample(usable, min(count, len(usable))))
    words = sorted({word for p in usable for word in re.findall(rb"[a-z]{3,8}", p.text)})
    while len(chosen) < count:
        name = rng.choice([b"-", b".", b""]).join(rng.sample(words, 2))
        chosen[Pattern(name + rng.choice([b".com", b".net", b".org", b".io"]), True)] = None
    return list(chosen)


def capture_payloads(captures: Sequence[Path]) -> list[bytes]:
    """Returns the UDP and TCP payloads that are not empty."""
    program = compile_reader("payloads", [Path(__file__).with_name("payloads.c")])
    with process.scratch_dir() as scratch:
        process.run(program, scratch / "payloads", *captures)
        payloads = read_records(scratch / "payloads")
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
