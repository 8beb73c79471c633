"""Parses the text of queries into trees."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple, TypeVar

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from ryu_app.errors import BadInput, show
from ryu_app.queries.errors import Place, closest, mistake, unknown_name
from ryu_app.rules.body import exact_number

T = TypeVar("T")

MAX_FILE = 16 << 20

_MILLISECONDS = {"millisecond": 1, "second": 1000, "minute": 60_000, "hour": 3_600_000}
_MILLISECONDS["day"] = 86_400_000
_MAX_DAYS = 3660

# The keywords that the grammar keeps in the tree, for their place.
_KEPT = """ACROSS AT CASE CONSUME CREATE DROP EXPECT FALSE FOLLOWED FORMAT GROUP INSERT NOT NULL
    OVER PARTITION TRUE TYPES UPDATE VIRTUAL VLAN WITH"""
_RESERVED = {"SELECT", "FROM", "WHERE", "AND", "OR", "CONSUME", "HAVING", "QUALIFY"}
_SIGNS = "= == != <> < <= > >= + - * / % ."
_OPERATORS = {"BETWEEN", "IN", "LIKE", "MATCHES", "IS", "NOT", *(f'"{s}"' for s in _SIGNS.split())}
_DESCRIPTIONS = {
    "NAME": "a name",
    "STRING": "a text in single quotes",
    "NUMBER": "a number",
    "UNIT": "a unit such as SECONDS",
    "$END": "",
    "QUOTED": "",
}
_SPELLINGS = {
    "&": "write AND",
    "|": "write OR",
    "!": "write NOT",
    "#": "a comment starts with --",
    "'": "this text has no closing quote on its line",
    '"': "this name has no closing quote on its line",
    **dict.fromkeys("\u2018\u2019\u201c\u201d`", "put text in plain single quotes"),
}


class Node(NamedTuple):
    """`kind` is a rule of the grammar, and `parts` is what that matched, with None for a gap."""

    kind: str
    parts: tuple[Any, ...]
    at: Place

    def walk(self) -> Iterator["Node"]:
        """Yields this node and all below it."""
        stack = [self]
        while stack:
            yield (node := stack.pop())
            stack += [part for part in reversed(node.parts) if isinstance(part, Node)]

    @property
    def text(self) -> str:
        """What a name says."""
        return str(self.parts[0])


def place_of(part: Node | Token) -> Place:
    return part.at if isinstance(part, Node) else Place(part.line or 1, part.column or 1)


def unquote(token: Token) -> str:
    return token[1:-1].replace(token[0] * 2, token[0])


def look_up(name: Node, known: Mapping[str, T], what: str, fix: str = "") -> T:
    """Returns what `name` stands for. Its case may differ if that leaves no doubt."""
    if name.text in known:
        return known[name.text]
    alike = [each for each in known if each.lower() == name.text.lower()]
    if len(alike) != 1:
        raise unknown_name(name.at, what, name.text, known, fix)
    return known[alike[0]]


def _number(token: Token, text: str) -> int | float:
    try:
        return exact_number(text)
    except BadInput as error:
        raise mistake(place_of(token), str(error)) from None


class _Builder(Transformer[Token, Any]):
    def __default__(self, data: Any, children: list[Any], meta: Any) -> Any:
        if data.startswith("_"):
            return super().__default__(data, children, meta)  # type: ignore[no-untyped-call]
        first = next((child for child in children if child is not None), None)
        return Node(str(data), tuple(children), place_of(first) if first else Place(1, 1))

    def name(self, children: list[Token]) -> Node:
        (token,) = children
        if token.upper() in _RESERVED:
            fix = f'if that is a name, write "{token}" in double quotes'
            raise mistake(place_of(token), f"something is missing before {token.upper()}; {fix}")
        text = str(token) if token.type == "NAME" else unquote(token)
        if len(text.encode()) > 255:
            raise mistake(place_of(token), "a name has at most 255 bytes")
        return Node("name", (text,), place_of(token))

    def constant(self, children: list[Token]) -> Node:
        (token,) = children
        value: object = {"TRUE": True, "FALSE": False}.get(token.type)
        if token.type == "NUMBER":
            value = _number(token, str(token))
        elif token.type == "STRING":
            value = unquote(token)
            if len(token.encode()) > 65535:
                raise mistake(place_of(token), "a text has at most 65,533 bytes")
        return Node("constant", (value, token), place_of(token))

    def signed(self, children: list[Any]) -> Node:
        sign, operand = children
        if operand.kind == "constant" and operand.parts[1].type == "NUMBER":
            digits = operand.parts[1]
            if sign == "-":
                digits = digits.update(value=digits[1:] if digits[0] == "-" else f"-{digits}")
            return Node("constant", (_number(digits, str(digits)), digits), place_of(sign))
        zero = Node("constant", (0, Token("NUMBER", "0")), place_of(sign))
        return Node("arithmetic", (zero, sign, operand), place_of(sign))

    def span(self, children: list[Token]) -> Node:
        amount, unit = children[0], children[1].lower().removesuffix("s")
        number = _number(amount, unquote(amount) if amount.type == "STRING" else str(amount))
        at, size = place_of(amount), Decimal(str(number)) * _MILLISECONDS.get(unit, 1)
        if unit == "event" and not (1 <= size < 2**53 and size % 1 == 0):
            raise mistake(at, "a number of events is whole, and at least 1")
        if unit != "event" and not (
            1 <= size <= _MAX_DAYS * _MILLISECONDS["day"] and size % 1 == 0
        ):
            raise mistake(at, f"a time is whole milliseconds, from 1 to {_MAX_DAYS} days' worth")
        return Node("events" if unit == "event" else "duration", (int(size),), at)


@cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text()
    words = set(re.findall(r'"([A-Z]+)"', grammar.partition("\n")[2]))
    grammar = re.sub(r'"([A-Z]+)"', r"_\1", grammar)
    for terminal in [*_KEPT.split(), *(f"_{word}" for word in sorted(words))]:
        grammar += f"{terminal}.2: /{terminal.lstrip('_')}\\b/i\n"
    return Lark(grammar, parser="lalr", transformer=_Builder(), maybe_placeholders=True)


def _describe(terminal: str) -> str:
    if terminal in _DESCRIPTIONS:
        return _DESCRIPTIONS[terminal]
    pattern = _parser().get_terminal(terminal).pattern
    return f'"{pattern.value}"' if pattern.type == "str" else terminal.lstrip("_")


def _explain(error: UnexpectedInput, text: str) -> BadInput:
    at = Place(error.line, error.column)
    if isinstance(error, UnexpectedCharacters):
        fix = _SPELLINGS.get(error.char, "text goes in single quotes, and odd names in double ones")
        return mistake(at, f"unexpected {show(error.char)}; {fix}")

    assert isinstance(error, UnexpectedToken)
    token = error.token
    expected = sorted(filter(None, map(_describe, error.accepts or error.expected)))
    keywords = [each for each in expected if each.isupper()]
    if "a unit such as SECONDS" in expected:
        keywords += [f"{unit.upper()}S" for unit in (*_MILLISECONDS, "event")]
    word = "" if token.type == "$END" else re.split(r"\W", text[token.start_pos :][:60])[0]
    if token.type == "$END":
        at = Place(token.end_line or 1, token.end_column or 1)
    if word.upper() in ("CREATE", "INSERT", "DROP", "UPDATE") and '";"' in expected:
        fix = 'end the statement before it with ";"'
    elif close := closest(word, keywords):
        fix = f"did you mean {close}?"
    elif token.type == "QUOTED" and "a text in single quotes" in expected:
        fix = "put text in single quotes"
    elif {"a name", "a number"} <= set(expected):
        fix = "expected a column or a value"
    else:
        if '"+"' in expected and '"*"' in expected:
            expected = ["an operator", *(each for each in expected if each not in _OPERATORS)]
        fix = "expected " + " or ".join(filter(None, (", ".join(expected[:-1]), expected[-1])))
    found = "end of the text" if token.type == "$END" else show(word or str(token))
    return mistake(at, f"unexpected {found}; {fix}")


def decode(data: bytes) -> str:
    """Returns the text of a file of queries, with its lines ending in LF."""
    if len(data) > MAX_FILE:
        raise BadInput(f"a file of queries has at most {MAX_FILE >> 20} MiB")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"line {line}: this is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise BadInput("the file has zero bytes, as UTF-16 does; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", text)


def parse(text: str) -> list[Node]:
    """Returns the statements of `text`."""
    try:
        tree: Any = _parser().parse(text)
    except UnexpectedInput as error:
        raise _explain(error, text) from None
    return [statement for statement in tree.parts if statement]
