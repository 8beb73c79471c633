"""Fits a statement's words to grammar.lark, or says why they do not fit.

All that the grammar sees of a statement is its shape, which has a character for each word. So
statements that differ only in their names and values need to be parsed just once."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from lark import Lark, Token, Tree, UnexpectedToken

from ryu_app.errors import BadInput, closest, show
from ryu_app.queries.errors import Place, mistake

MILLISECONDS = {"MILLISECOND": 1, "SECOND": 1000, "MINUTE": 60_000, "HOUR": 3_600_000}
MILLISECONDS["DAY"] = 86_400_000
_UNITS = [*MILLISECONDS, "EVENT"]

# Their characters in a shape. A sign of one character, such as a comma, is its own.
_TERMINALS = {"a": "NAME", "q": "QUOTED", "s": "STRING", "0": "NUMBER", "u": "UNIT"}
_TERMINALS |= {"t": "TRUE", "f": "FALSE", "n": "NULL", "i": "IN", "e": "EXPECT", "?": "?"}
_LITERAL = r"(?:[stfn]|[-+]?0)"
_KEY = rf"(?:{_LITERAL}|\((?>{_LITERAL},)*+{_LITERAL}\))"
LIST = re.compile(rf"(?<=i\()(?>{_LITERAL},)++|(?<=e\()(?>{_KEY},)++")
"""In a shape: the items of a list but for the last. The grammar need not see them."""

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
    "/": "this comment has no */",
    "'": "this text has no closing quote on its line",
    '"': "this name has no closing quote on its line",
    **dict.fromkeys("\u2018\u2019\u201c\u201d`", "put text in plain single quotes"),
}


class _Starts(dict[str, str]):
    """The character in a shape for a word that is no keyword or sign, by the word's first."""

    def __missing__(self, first: str) -> str:
        return "a" if re.match(r"[^\W\d]", first) else "?"


class Grammar:
    def __init__(self) -> None:
        text = files(__package__).joinpath("grammar.lark").read_text()
        self._lark = Lark(text, parser="lalr", lexer="basic", maybe_placeholders=True)
        self._terminals = dict(_TERMINALS)
        self._fixed = {"'": "?", '"': "?"} | {unit + s: "u" for unit in _UNITS for s in ("", "S")}
        known = {name: character for character, name in _TERMINALS.items()}
        for number, terminal in enumerate(self._lark.terminals, 0xA0):
            word = terminal.pattern.value
            self._fixed[word] = word if len(word) == 1 else known.get(word, chr(number))
            self._terminals[self._fixed[word]] = terminal.name
        self._starts = _Starts({"'": "s", '"': "q"} | dict.fromkeys("0123456789.", "0"))
        self._starts |= {first: self._starts[first] for first in map(chr, range(128))}

    def shape(self, words: Sequence[str]) -> str:
        fixed, starts = self._fixed.get, self._starts
        return "".join([fixed(word.upper()) or starts[word[0]] for word in words])

    def parse(self, shape: str, words: Sequence[str], place: Callable[[int], Place]) -> Tree[Token]:
        """Returns a statement's tree, whose tokens have their word's number as `start_pos`.

        `place` gets such a number too, or for the end of the text the number of words."""
        parser: Any = self._lark.parse_interactive()
        terminals = [*map(self._terminals.__getitem__, shape), "$END"]
        for number, (terminal, word) in enumerate(zip(terminals, [*words, ""], strict=True)):
            # A keyword is a name wherever it cannot be a keyword.
            if terminal not in (choices := parser.choices()) and word.isidentifier():
                terminal = "NAME"
                if word.upper() in _RESERVED and terminal in choices:
                    fix = f'if that is a name, write "{word}" in double quotes'
                    raise mistake(
                        place(number), f"something is missing before {word.upper()}; {fix}"
                    )
            try:
                tree: Tree[Token] = parser.feed_token(Token(terminal, "", number))
            except UnexpectedToken:
                if shape[number - 1 : number + 2] == "0,0":
                    raise mistake(place(number), 'unexpected ","; write a decimal point') from None
                raise self._explain(parser, terminal, word, place(number)) from None
        return tree

    def _describe(self, terminal: str) -> str:
        if terminal in _DESCRIPTIONS:
            return _DESCRIPTIONS[terminal]
        word = self._lark.get_terminal(terminal).pattern.value
        return word if word.isalpha() else f'"{word}"'

    def _explain(self, parser: Any, terminal: str, word: str, at: Place) -> BadInput:
        if terminal == "?":
            fix = _SPELLINGS.get(
                word[0], "text goes in single quotes, and odd names in double ones"
            )
            return mistake(at, f"unexpected {show(word[0])}; {fix}")

        expected = sorted(filter(None, map(self._describe, parser.accepts())))
        keywords = [each for each in expected if each.isupper()]
        if "a unit such as SECONDS" in expected:
            keywords += [f"{unit}S" for unit in _UNITS]
        if word.upper() in ("CREATE", "INSERT", "DROP", "UPDATE") and '";"' in expected:
            fix = 'end the statement before it with ";"'
        elif word.isidentifier() and (close := closest(word, keywords)):
            fix = f"did you mean {close}?"
        elif terminal == "QUOTED" and "a text in single quotes" in expected:
            fix = "put text in single quotes"
        elif {"a name", "a number"} <= set(expected):
            fix = "expected a column or a value"
        else:
            if '"+"' in expected and '"*"' in expected:
                expected = ["an operator", *(each for each in expected if each not in _OPERATORS)]
            fix = "expected " + " or ".join(filter(None, (", ".join(expected[:-1]), expected[-1])))
            fix += "; a comment starts with --" * ("CREATE" in expected)
        return mistake(at, f"unexpected {show(word) if word else 'end of the text'}; {fix}")


grammar = cache(Grammar)
