"""The syntax that Snort 2, Snort 3 and Suricata rule files share.

The parsers on PyPI know neither Snort 3's multi-line rules nor its short headers, and pass over
what they cannot read in silence, where an import has to account for every rule.

Text here is Latin-1, so that each character is one byte of the file."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ryu_app.patterns.signature import PatternError

MAX_RULE = 32_768

_NO_BREAK_SPACE = "\xc2\xa0"
_ACTION = r"(?i:alert|block|config|s?drop|log|pass|react|reject(?:src|dst|both)?|rewrite)"
_DIRECTION = r"(?:->|<>|=>)"
_IS_ACTION = re.compile(_ACTION)
_LIST_SPACE = re.compile(r" (?:(?<=[\[,!] )|(?=[\],]))")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"?')
_TWO_STRINGS = re.compile(r'"\s*+[\w.]++\s*+:\s*+!?"')
_START = re.compile(rf"(?:{_ACTION}|(?i:(?:ip|port)?var))\s")
_END = re.compile(r"\)\s*(?:#[^\"]*)?$")
_RULE = re.compile(r"([^(]*)\((.*)\)\s*(?:#[^\"]*)?", re.DOTALL)
_OPTION = re.compile(
    r"""\s*+ ([\w.-]++) \s*+
        (?: [:\s]?+ \s*+ ( !?\s*+ "(?:[^"\\]++|\\.)*+" \s*+ (?:,[^;"]*+)? | (?:[^;\\]++|\\.)*+ ) )
        (?: ;[;\s]*+ | $ )
    | (.+)""",
    re.VERBOSE | re.DOTALL,
)
_CONTENT = re.compile(r'(!?)\s*"(.*)"\s*((?:,[^"]*)?)', re.DOTALL)
_CONTENT_PART = re.compile(r"\\(.)|\|([^|]*)(\|?)", re.DOTALL)
_ANY_RULE = re.compile(
    rf"^[# \t]*+{_ACTION}[ \t]++[\w:-]++"
    rf"(?:[ \t](?>[^(\n]*?\s{_DIRECTION}\s)[^(\n]*+|\s*+(?=\(\s*+(?:msg|[gs]id|flow|content)\s*:))"
    r"\s*+\(",
    re.MULTILINE | re.IGNORECASE,
)


class Rule(NamedTuple):
    header: list[str]
    options: list[tuple[str, str]]


def has_rules(text: str) -> bool:
    return bool(_ANY_RULE.search(text.replace("\\\n", " ").replace(_NO_BREAK_SPACE, " ")))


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


def _check_length(text: str) -> None:
    if len(text) > MAX_RULE:
        raise PatternError(f"a rule may have at most {MAX_RULE:,} bytes; this has {len(text):,}")


def parse_rule(statement: str) -> Rule:
    _check_length(statement)
    if _NO_BREAK_SPACE in statement and _NO_BREAK_SPACE in _STRING.sub("", statement):
        raise PatternError("it has no-break spaces, as text from a web page does; replace them")
    match = _RULE.fullmatch(statement)
    if not match:
        raise PatternError("it is not a rule: a header, then options in parentheses")
    header = _LIST_SPACE.sub("", " ".join(match[1].split())).split()
    if not header or not _IS_ACTION.fullmatch(header[0]):
        raise PatternError("it does not start with an action such as alert")
    if len(header) > 2 and (len(header) != 7 or header[4] not in ("->", "<>", "=>")):
        raise PatternError("its header is not ACTION PROTOCOL ADDRESS PORT -> ADDRESS PORT")
    header[0] = header[0].lower()
    return Rule(header, parse_options(match[2]))


def parse_options(text: str) -> list[tuple[str, str]]:
    _check_length(text)
    found = _OPTION.findall(text.strip())
    if found and (rest := found[-1][2]):
        raise PatternError(f"its options cannot be read from {rest[:30]!r}")
    return [(name.lower(), value.rstrip()) for name, value, _ in found]


def parse_content(value: str) -> tuple[bytes | None, list[str]]:
    """Returns a content's bytes, or None if it is negated, and its Snort 3 modifiers."""
    match = _CONTENT.fullmatch(value)
    if not match or not match[2] or _TWO_STRINGS.search(match[2]):
        raise PatternError(f"the content {value[:40]} is not one quoted string")
    modifiers = [modifier.strip().lower() for modifier in match[3].split(",")[1:]]
    return None if match[1] else _CONTENT_PART.sub(_decode, match[2]).encode("latin-1"), modifiers


def _decode(part: re.Match[str]) -> str:
    if part[1]:
        return part[1]
    try:
        if part[3] and (data := bytes.fromhex("".join(part[2].split()))):
            return data.decode("latin-1")
    except ValueError:
        pass
    raise PatternError(f"{part[0][:40]} is not whole hexadecimal bytes between two bars")
