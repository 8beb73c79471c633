"""Checks the types of expressions, and compiles them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle

from ryu_app.errors import BadInput
from ryu_app.queries import code, terms
from ryu_app.queries.code import Type
from ryu_app.queries.errors import mistake, unknown_name
from ryu_app.queries.functions import FUNCTIONS
from ryu_app.queries.syntax import MAX_DEPTH, TOO_DEEP, Literals, Node, Word, place_of, unquote
from ryu_app.queries.terms import FALSE, TRUE, Op, Predicate, Test, Value
from ryu_app.rules import vpatch

MAX_STEPS = 100_000  # Of compiling a statement.
MAX_VALUE = 5000  # Parts of its code.
MAX_PATTERN = 1024

_BYTES_A_STEP = 512

WINDOWS = ("tumble", "hop", "silence")

_OUTCOMES = {"<": 1, "=": 2, "==": 2, "<=": 3, ">": 4, "!=": 5, "<>": 5, ">=": 6}
_ARITHMETIC = {"+": Op.ADD, "-": Op.SUBTRACT, "*": Op.MULTIPLY, "/": Op.DIVIDE, "%": Op.MODULO}
_CONDITIONS = {"any_of", "all_of", "not_", "compare", "between", "in_", "like", "matches"}
_CONDITIONS |= {"is_null"}
_ANY_RUN, _ANY_CHARACTER = 256, 257

# The operator, the least and the most arguments, and the result's type if that is fixed.
_SCALARS: dict[str, tuple[Op, int, int, Type | None]] = {
    "abs": (Op.ABS, 1, 1, None),
    "ceil": (Op.CEIL, 1, 1, None),
    "coalesce": (Op.COALESCE, 2, 16, None),
    "floor": (Op.FLOOR, 1, 1, None),
    "length": (Op.LENGTH, 1, 1, Type.INT),
    "ln": (Op.LN, 1, 1, Type.FLOAT),
    "now": (Op.NOW, 0, 0, Type.FLOAT),
    "random": (Op.RANDOM, 0, 0, Type.FLOAT),
    "round": (Op.ROUND, 1, 2, None),
    "sqrt": (Op.SQRT, 1, 1, Type.FLOAT),
}


def arguments_of(call: Node) -> Sequence[Node]:
    given = call.parts[1]
    return given.parts if given and given.kind == "expressions" else ()


def _widest(values: Sequence[Value]) -> Type:
    return min((each.type for each in values if not each.untyped), default=Type.FLOAT)


class Scope:
    """Compiles expressions. A subclass says what columns and functions with state stand for."""

    def __init__(self) -> None:
        self._depth = 0
        self._steps = 0
        self._lists: dict[Node, bytes] = {}

    def column(self, reference: Node) -> Value:
        raise NotImplementedError

    def stateful(self, call: Node) -> Value:
        name = call.parts[0].text
        fix = "QUALIFY" if call.parts[2] or not FUNCTIONS[name.lower()].aggregate else "HAVING"
        raise mistake(call.at, f"{name}() cannot be here; to select by it, use {fix}")

    def _count(self, node: Node, steps: int) -> None:
        """A condition that serves as a value is compiled twice, so each level can double this."""
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise mistake(node.at, "this statement is too large; simplify it, or split it")

    def _enter(self, node: Node) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise mistake(node.at, TOO_DEEP)
        self._count(node, 1)

    def value(self, node: Node) -> Value:
        if node.kind == "constant":
            if type(node.parts[0]) is str:
                self._count(node, len(node.parts[0]) // _BYTES_A_STEP)
            return terms.literal(node.parts[0])
        if node.kind == "reference":
            value = self.column(node)
            if len(value.code) > 2:  # A name from SELECT.
                self._count(node, len(value.code))
            return value
        if node.kind in ("duration", "events"):
            raise mistake(node.at, "a unit cannot be here; write a plain number")
        compile: Callable[[Node], Value] = (
            self._truth if node.kind in _CONDITIONS else getattr(self, f"_{node.kind}")
        )
        self._enter(node)
        value = compile(node)
        self._depth -= 1
        if len(value.code) > MAX_VALUE:
            raise mistake(node.at, "this value is too large; simplify it")
        return value

    def _truth(self, node: Node) -> Value:
        no, yes, unknown = terms.literal(False), terms.literal(True), terms.null(Type.BOOL)
        rest = terms.operate(Op.CASE, Type.BOOL, self.predicate(node, True), no, unknown)
        return terms.operate(Op.CASE, Type.BOOL, self.predicate(node), yes, rest)

    def number(self, node: Node) -> Value:
        value = self.value(node)
        if value.type is Type.TEXT:
            raise mistake(node.at, "this is text, and a number is needed; declare it FLOAT or INT")
        return value

    def text(self, node: Node) -> Value:
        value = self.value(node)
        if value.type is not Type.TEXT and not value.untyped:
            raise mistake(node.at, "this is a number, and text is needed; declare it TEXT")
        return terms.null(Type.TEXT) if value.untyped else value

    def _alike(self, nodes: Sequence[Node]) -> list[Value]:
        """Compiles values that have to be all texts or all numbers."""
        values = [self.value(node) for node in nodes]
        typed = [(n, v) for n, v in zip(nodes, values, strict=True) if not v.untyped]
        for node, value in typed[1:]:
            if (value.type is Type.TEXT) != (typed[0][1].type is Type.TEXT):
                raise _mixture(node, value.type is Type.TEXT)
        return [terms.null(_widest(values)) if each.untyped else each for each in values]

    def _arithmetic(self, node: Node) -> Value:
        op, a, b = (
            _ARITHMETIC[node.parts[1]],
            self.number(node.parts[0]),
            self.number(node.parts[2]),
        )
        whole = op is not Op.DIVIDE and Type.FLOAT not in (a.type, b.type)
        return terms.operate(op, Type.INT if whole else Type.FLOAT, a, b)

    @contextmanager
    def _chain(self, node: Node, n_links: int) -> Iterator[None]:
        """The engine has an operator, one inside the other, for each link."""
        if self._depth + n_links > MAX_DEPTH:
            raise mistake(node.at, f"{TOO_DEEP}; each WHEN or further argument is a level")
        self._depth += n_links
        yield
        self._depth -= n_links

    def _case(self, node: Node) -> Value:
        _, *whens, otherwise = node.parts
        with self._chain(node, len(whens)):
            results = self._alike([when.parts[1] for when in whens] + [otherwise] * bool(otherwise))
            kind = _widest(results)
            value = results.pop() if otherwise else terms.null(kind)
            for when, result in reversed(list(zip(whens, results, strict=True))):
                value = terms.operate(Op.CASE, kind, self.predicate(when.parts[0]), result, value)
        return value

    def _call(self, node: Node) -> Value:
        name, arguments = node.parts[0].text.lower(), arguments_of(node)
        if name in FUNCTIONS:
            return self.stateful(node)
        if name in WINDOWS:
            raise mistake(node.at, f"{name.upper()}() cannot be here; put it in GROUP BY")
        if name not in _SCALARS:
            known = [*_SCALARS, *FUNCTIONS, *map(str.upper, WINDOWS)]
            raise unknown_name(node.at, "function", name, known, "docs/queries.md lists them")
        op, least, most, kind = _SCALARS[name]
        if node.parts[2]:
            raise mistake(node.parts[2].at, f"{name}() keeps no state; remove OVER")
        if not least <= len(arguments) <= most or (node.parts[1] and not arguments):
            count = f"{least} to {most}" if most > least else least
            raise mistake(node.at, f"{name}() takes {count} argument{'s' * (most != 1)}")

        if op is Op.COALESCE:
            with self._chain(node, len(arguments) - 2):
                *firsts, value = self._alike(arguments)
            for first in reversed(firsts):
                value = terms.operate(op, _widest([first, value]), first, value)
            return value
        operands = [(self.text if op is Op.LENGTH else self.number)(each) for each in arguments]
        if len(operands) == 2:
            return _round(operands[0], operands[1], arguments[1])
        return terms.operate(op, operands[0].type if kind is None else kind, *operands)

    def predicate(self, node: Node | None, negated: bool = False) -> Predicate:
        """Returns what selects the rows where `node` is TRUE or, if `negated`, FALSE."""
        if not node:
            return TRUE
        if node.kind not in _CONDITIONS:
            value = self.value(node)
            if value.type is not Type.BOOL and not value.untyped:
                raise mistake(node.at, "this is a value, not a condition; compare it with one")
            return terms.compare(value, terms.literal(not negated), 2)
        self._enter(node)
        predicate: Predicate = getattr(self, f"_{node.kind}")(node, negated)
        self._depth -= 1
        return predicate

    def _any_of(self, node: Node, negated: bool) -> Predicate:
        join = terms.all_of if negated else terms.any_of
        return join([self.predicate(part, negated) for part in node.parts])

    def _all_of(self, node: Node, negated: bool) -> Predicate:
        join = terms.any_of if negated else terms.all_of
        return join([self.predicate(part, negated) for part in node.parts])

    def _not_(self, node: Node, negated: bool) -> Predicate:
        return self.predicate(node.parts[1], not negated)

    def _compare(self, node: Node, negated: bool) -> Predicate:
        left, operator, right = node.parts
        a, b = self._alike([left, right])
        if a.untyped or b.untyped:
            at = (left if a.untyped else right).at
            raise mistake(at, "a comparison with NULL is never true; use IS NULL or IS NOT NULL")
        return terms.compare(a, b, _OUTCOMES[operator] ^ 7 * negated)

    def _between(self, node: Node, negated: bool) -> Predicate:
        subject, low, high = self._alike([node.parts[0], *node.parts[2:]])
        if negated != bool(node.parts[1]):
            return terms.any_of([terms.compare(subject, low, 1), terms.compare(subject, high, 4)])
        return terms.all_of([terms.compare(subject, low, 6), terms.compare(subject, high, 3)])

    def _in_(self, node: Node, negated: bool) -> Predicate:
        subject, listed = self.value(node.parts[0]), node.parts[2]
        negated ^= bool(node.parts[1])
        if node not in self._lists:
            check_literals(listed, subject.type)
            values = [value for value in dict.fromkeys(listed.values) if value is not None]
            self._lists[node] = code.constants(values)
        self._count(node, len(self._lists[node]) // _BYTES_A_STEP)
        if subject.untyped or (negated and None in listed.values):
            return FALSE
        return terms.check(Test.IN, subject, negated, self._lists[node])

    def _like(self, node: Node, negated: bool) -> Predicate:
        subject, inverted, pattern, escape = node.parts
        tokens = _like_tokens(pattern, escape)
        self._count(node, len(tokens) // 16)
        operand = code.uint(len(tokens)) + b"".join(map(code.uint, tokens))
        return terms.check(Test.LIKE, self.text(subject), negated != bool(inverted), operand)

    def _matches(self, node: Node, negated: bool) -> Predicate:
        subject, inverted, name = node.parts
        try:
            operand = code.text(vpatch.SET_NAME.read(unquote(name)))
        except BadInput as error:
            raise mistake(place_of(name), str(error)) from None
        return terms.check(Test.MATCHES, self.text(subject), negated != bool(inverted), operand)

    def _is_null(self, node: Node, negated: bool) -> Predicate:
        return terms.check(Test.IS_NULL, self.value(node.parts[0]), negated != bool(node.parts[1]))


def _mixture(node: Node, is_text: bool) -> BadInput:
    found, other = ("text", "a number") if is_text else ("a number", "text")
    fix = "remove the quotes" if is_text else "put it in single quotes"
    fix = fix if node.kind == "constant" else "check the columns' types"
    return mistake(node.at, f"this is {found}, and is used with {other}; {fix}")


def check_literals(listed: Literals, *kinds: Type) -> None:
    """Checks that the values of a list suit columns of `kinds`, in turn."""
    for index, (value, kind) in enumerate(zip(listed.values, cycle(kinds))):
        if value is not None and (type(value) is str) != (kind is Type.TEXT):
            raise _mixture(listed.node(index), type(value) is str)


def _round(value: Value, digits: Value, node: Node) -> Value:
    if type(digits.constant) is not int or not 0 <= digits.constant <= 15:
        raise mistake(node.at, "round() takes a number of decimals from 0 to 15")
    scale = terms.literal(10**digits.constant)
    scaled = terms.operate(Op.MULTIPLY, Type.FLOAT, value, scale)
    return terms.operate(Op.DIVIDE, Type.FLOAT, terms.operate(Op.ROUND, Type.FLOAT, scaled), scale)


def _like_tokens(pattern: Word, escape: Word | None) -> list[int]:
    if escape and len(unquote(escape)) != 1:
        raise mistake(place_of(escape), "ESCAPE takes one character")
    tokens: list[int] = []
    characters = iter(unquote(pattern))
    for character in characters:
        if escape and character == unquote(escape):
            if not (escaped := next(characters, "")):
                raise mistake(place_of(pattern), "the pattern ends in its escape character")
            tokens += escaped.encode()
        else:
            tokens += {"%": [_ANY_RUN], "_": [_ANY_CHARACTER]}.get(character, character.encode())
    if len(tokens) > MAX_PATTERN:
        raise mistake(place_of(pattern), f"a pattern has at most {MAX_PATTERN:,} bytes")
    return tokens
