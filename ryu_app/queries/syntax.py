"""Parses statements into trees."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from lark import Token, Tree

from ryu_app.errors import BadInput
from ryu_app.queries.errors import Place, mistake, unknown_name
from ryu_app.queries.grammar import LIST, MILLISECONDS, grammar
from ryu_app.queries.words import Passage
from ryu_app.rules.body import exact_number

T = TypeVar("T")

MAX_WORDS = 100_000  # In a statement, outside its lists.
MAX_DEPTH = 32  # Of expressions.
MAX_LIST = 1_000_000
MAX_NAME = 255
MAX_TEXT = 65_535
MAX_DAYS = 3660

TOO_DEEP = f"this is nested over {MAX_DEPTH} deep; simplify it"
_MAX_LEVELS = 3 * MAX_DEPTH  # Of a tree, where a call or a CASE takes two.
_WORDS = {"TRUE": True, "FALSE": False, "NULL": None}


class Word(str):
    """A keyword, a sign or a literal, as it is written."""

    __slots__ = "offset", "passage"
    offset: int
    passage: Passage


@dataclass(slots=True, eq=False)
class Node:
    """`kind` is a rule of the grammar, and `parts` is what that matched, with None for a gap."""

    kind: str
    parts: Sequence[Any]
    offset: int
    passage: Passage

    @property
    def at(self) -> Place:
        return self.passage.place(self.offset)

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


class Literals(NamedTuple):
    """The values of a list. `ends` says how many there are up to the end of each of its items."""

    values: list[Any]
    ends: list[int]
    node: Callable[[int], Node]  # Of a value.


class Names(dict[str, T]):
    """Many names, which do not change once they are looked up."""

    @cached_property
    def by_lowercase(self) -> dict[str, list[str]]:
        return _by_lowercase(self)


def _by_lowercase(known: Mapping[str, object]) -> dict[str, list[str]]:
    alike: dict[str, list[str]] = {}
    for name in known:
        alike.setdefault(name.lower(), []).append(name)
    return alike


def look_up(name: Node, known: Mapping[str, T], what: str, fix: str = "") -> T:
    """Returns what `name` stands for. Its case may differ if that leaves no doubt."""
    if (text := name.parts[0]) in known:
        return known[text]
    folded = known.by_lowercase if isinstance(known, Names) else _by_lowercase(known)
    if len(alike := folded.get(text.lower(), [])) != 1:
        raise unknown_name(name.at, what, text, known, fix)
    return known[alike[0]]


def place_of(part: Node | Word) -> Place:
    return part.passage.place(part.offset)


def unquote(word: str) -> str:
    return word[1:-1].replace(word[0] * 2, word[0])


class _Words:
    """The words of a statement. `kept` has the numbers of those that are in its `shape`."""

    def __init__(self, passage: Passage) -> None:
        self.passage = passage
        self.all, self.all_offsets = passage.words()
        self.all_shape = self.shape = grammar().shape(self.all)
        self.kept: Sequence[int] = range(len(self.all))
        self.words: Sequence[str] = self.all
        self.offsets: Sequence[int] = self.all_offsets

        cuts = [0, *(end for run in LIST.finditer(self.shape) for end in run.span()), len(self.all)]
        if len(self.all) - sum(cuts[2::2]) + sum(cuts[1:-1:2]) > MAX_WORDS:
            cause = f"a statement has at most {MAX_WORDS:,} words and signs; use IN for long lists"
            raise mistake(passage.start, cause)
        if len(cuts) > 2:
            self.kept = list(chain.from_iterable(map(range, cuts[::2], cuts[1::2])))
            self.shape = LIST.sub("", self.shape)
            self.words = [self.all[i] for i in self.kept]
            self.offsets = [self.all_offsets[i] for i in self.kept]

    def place(self, number: int) -> Place:
        if number == len(self.words):
            return self.passage.place(self.offsets[number - 1] + len(self.words[-1]))
        return self.passage.place(self.offsets[number])

    def word(self, number: int) -> Word:
        word = Word(self.words[number])
        word.offset, word.passage = self.offsets[number], self.passage
        if len(word) > MAX_TEXT // 4 and word[0] == "'":
            self._value(word, word.offset)
        return word

    def _value(self, word: str, offset: int) -> Any:
        try:
            if word[0] != "'":
                return _WORDS[word.upper()] if word[0].isalpha() else exact_number(word)
            if len((text := unquote(word)).encode()) > MAX_TEXT:
                raise BadInput(f"a text has at most {MAX_TEXT:,} bytes")
        except BadInput as error:
            raise mistake(self.passage.place(offset), str(error)) from None
        return text

    def name(self, number: int) -> Node:
        text = unquote(word) if (word := self.words[number])[0] == '"' else word
        if len(text.encode()) > MAX_NAME:
            raise mistake(self.place(number), f"a name has at most {MAX_NAME} bytes")
        return Node("name", (text,), self.offsets[number], self.passage)

    def _constant(self, word: str, offset: int) -> Node:
        return Node("constant", (self._value(word, offset), word), offset, self.passage)

    def constant(self, number: int) -> Node:
        return self._constant(self.words[number], self.offsets[number])

    def signed(self, sign: Word, operand: Node) -> Node:
        if operand.kind == "constant" and type(operand.parts[0]) in (int, float):
            digits = operand.parts[1]
            if sign == "-":
                digits = digits[1:] if digits[0] == "-" else f"-{digits}"
            return self._constant(digits, sign.offset)
        zero = self._constant("0", sign.offset)
        return Node("arithmetic", (zero, sign, operand), sign.offset, self.passage)

    def span(self, amount: Word, written: Word) -> Node:
        unit = written.upper().removesuffix("S")
        try:
            number = exact_number(unquote(amount).strip() if amount[0] == "'" else amount)
        except (BadInput, ValueError):
            number = 0
        size = Decimal(str(number)) * MILLISECONDS.get(unit, 1)
        if unit == "EVENT" and not (1 <= size < 2**53 and size % 1 == 0):
            raise mistake(place_of(amount), "a number of events is whole, and at least 1")
        if unit != "EVENT" and not (1 <= size <= MAX_DAYS * MILLISECONDS["DAY"] and size % 1 == 0):
            cause = f"a time is whole milliseconds, from 1 to {MAX_DAYS:,} days' worth"
            raise mistake(place_of(amount), cause)
        kind = "events" if unit == "EVENT" else "duration"
        return Node(kind, (int(size),), amount.offset, self.passage)

    def literals(self, opening: int, closing: int) -> Literals:
        words, offsets = self.all, self.all_offsets
        start, end = self.kept[opening] + 1, self.kept[closing]
        shape = self.all_shape[start:end]
        if (shape.count("(") or shape.count(",") + 1) > MAX_LIST:
            raise mistake(self.place(opening), f"a list has at most {MAX_LIST:,} values")
        values: list[Any] = []
        firsts, ends, nested = [], [], False
        for number, character in enumerate(shape, start):
            if character in "(),-+":
                nested = character == "(" or (nested and character != ")")
                if character == "," and not nested:
                    ends.append(len(values))
            else:
                first = number - (words[number - 1] in "+-")
                word = words[number] if first == number else words[first] + words[number]
                values.append(self._value(word, offsets[first]))
                firsts.append(offsets[first])

        def node(index: int) -> Node:
            return Node("constant", (values[index],), firsts[index], self.passage)

        return Literals(values, [*ends, len(values)], node)


# Makes a part of a tree, for any statement of one shape.
_Maker = Callable[[_Words], Any]


def _first(part: Tree[Token] | Token | None) -> int:
    """Returns the number of the first word that `part` keeps."""
    while isinstance(part, Tree):
        part = next((child for child in part.children if child is not None), None)
    return part.start_pos or 0 if part is not None else 0


def _maker(part: Tree[Token] | Token | None, example: _Words, level: int = 0) -> _Maker:
    first = _first(part)
    if part is None:
        return lambda _: None
    if isinstance(part, Token):
        return lambda words: words.word(first)
    if level > _MAX_LEVELS:
        raise mistake(example.place(first), TOO_DEEP)

    kind = str(part.data)
    if kind == "name":
        return lambda words: words.name(first)
    if kind == "constant":
        return lambda words: words.constant(first)
    if kind == "literals":
        last = _first(part.children[-1])
        return lambda words: words.literals(first, last)
    makers = [_maker(child, example, level + 1) for child in part.children]
    if kind in ("signed", "span"):
        method, (left, right) = getattr(_Words, kind), makers
        return lambda words: method(words, left(words), right(words))
    return lambda words: Node(
        kind, [make(words) for make in makers], words.offsets[first], words.passage
    )


class Parser:
    """Parses the statements of one file."""

    def __init__(self) -> None:
        self._makers: dict[str, _Maker] = {}

    def parse(self, passage: Passage) -> Node:
        words = _Words(passage)
        if not (make := self._makers.get(words.shape)):
            make = _maker(grammar().parse(words.shape, words.words, words.place), words)
            if len(words.shape) <= 1000 and len(self._makers) < 4096:
                self._makers[words.shape] = make
        node: Node = make(words)
        return node
