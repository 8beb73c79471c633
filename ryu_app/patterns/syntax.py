"""The syntax that Snort 2, Snort 3 and Suricata rule files share.

The parsers on PyPI know neither Snort 3's multi-line rules nor its short headers, and pass over
what they cannot read in silence, where an import has to account for every rule.

Text here is Latin-1, so that each character is one byte of the file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ryu_app.patterns.signature import PatternError

_ACTION = r"(?:alert|block|config|s?drop|log|pass|react|reject(?:src|dst|both)?|rewrite)"
_DIRECTION = r"(?:->|<>|=>)"
_START = re.compile(rf"(?:{_ACTION}|(?:ip|port)?var)\s")
_END = re.compile(r"\)\s*(?:#[^\"]*)?$")
_RULE = re.compile(r"([^(]*)\((.*)\)\s*(?:#[^\"]*)?", re.DOTALL)
_OPTION = re.compile(
    r"""\s*+ ([\w.-]++) \s*+
        (?: [:\s]?+ \s*+ ( !?\s*+ "(?:[^"\\]++|\\.)*+" \s*+ (?:,[^;"]*+)? | (?:[^;\\]++|\\.)*+ ) )
        (?: ;[;\s]*+ | $ )""",
    re.VERBOSE | re.DOTALL,
)
_CONTENT = re.compile(r'(!?)\s*"(.*)"\s*((?:,[^"]*)?)', re.DOTALL)
_CONTENT_PART = re.compile(r"\\(.)|\|([^|]*)(\|?)", re.DOTALL)
_ANY_RULE = re.compile(
    rf"^[# \t]*+{_ACTION}[ \t]++[\w:-]++"
    rf"(?:[ \t][^(\n]*?\s{_DIRECTION}\s[^(\n]*+|\s*+(?=\(\s*+(?:msg|[gs]id|flow|content)\s*:))"
    r"\s*+\(",
    re.MULTILINE,
)


class Rule(NamedTuple):
    header: list[str]
    options: list[tuple[str, str]]


def has_rules(text: str) -> bool:
    return bool(_ANY_RULE.search(text.replace("\\\n", " ")))


def statements(text: str) -> Iterator[tuple[int, str]]:
    """Yields each rule or other statement, without comments, and the line that it starts on."""
    start, parts, comment_end, continued = 0, list[str](), "", False
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip(" \t")
        if not comment_end and line.startswith(("/*", "#begin")):
            comment_line, comment_end = number, "*/" if line[0] == "/" else "#end"
        if comment_end:
            _, found, line = line.partition(comment_end)
            comment_end = "" if found else comment_end
            raw = line = line.strip(" \t") if found == "*/" else ""
        if not line or (line[0] == "#" and not continued):
            continue

        if parts and not continued and (_START.match(line) or not _is_open(parts)):
            yield start, "".join(parts).strip()
            parts = []
        start = start if parts else number
        continued = line.endswith("\\")
        parts.append(raw.rstrip(" \t")[:-1] if continued else line + " ")
    if comment_end:
        raise PatternError(f"the comment at line {comment_line} has no {comment_end}")
    if parts:
        yield start, "".join(parts).strip()


def _is_open(parts: list[str]) -> bool:
    """Returns whether `parts` are a rule that goes on in the next line, as Snort 3 allows."""
    return bool(_START.match(parts[0].lstrip())) and not _END.search(parts[-1])


def parse_rule(statement: str) -> Rule:
    match = _RULE.fullmatch(statement)
    if not match:
        raise PatternError("it is not a rule: a header, then options in parentheses")
    header = re.sub(r"(?<=[\[,!])\s+|\s+(?=[\],])", "", match[1]).split()
    if not header or not re.fullmatch(_ACTION, header[0]):
        raise PatternError("it does not start with an action such as alert")
    if len(header) > 2 and (len(header) != 7 or not re.fullmatch(_DIRECTION, header[4])):
        raise PatternError("its header is not ACTION PROTOCOL ADDRESS PORT -> ADDRESS PORT")
    return Rule(header, parse_options(match[2]))


def parse_options(text: str) -> list[tuple[str, str]]:
    options, position, text = [], 0, text.strip()
    while position < len(text):
        match = _OPTION.match(text, position)
        if not match:
            raise PatternError(f"its options cannot be read from {text[position:][:30]!r}")
        options.append((match[1].lower(), match[2].rstrip()))
        position = match.end()
    return options


def parse_content(value: str) -> tuple[bytes | None, list[str]]:
    """Returns a content's bytes, or None if it is negated, and its Snort 3 modifiers."""
    match = _CONTENT.fullmatch(value)
    if not match or not match[2] or re.search(r'"\s*[\w.]+\s*:\s*!?"', match[2]):
        raise PatternError(f"the content {value[:40]} is not one quoted string")
    modifiers = [modifier.strip() for modifier in match[3].split(",")[1:]]
    return None if match[1] else _CONTENT_PART.sub(_decode, match[2]).encode("latin-1"), modifiers


def _decode(part: re.Match[str]) -> str:
    if part[1]:
        return part[1]
    digits = "".join(part[2].split())
    if not part[3] or not re.fullmatch(r"(?:[0-9A-Fa-f]{2})+", digits):
        raise PatternError(f"{part[0][:40]} is not whole hexadecimal bytes between two bars")
    return bytes.fromhex(digits).decode("latin-1")
