"""Reads request bodies: JSON, plus the Python literals that scripts send to Ryu."""

import ast
import json
import math
import re
from collections import Counter
from decimal import Decimal
from typing import Any

from ryu_app.errors import BadInput, show
from ryu_app.text import utf8

MAX_BATCH_BODY = 128 << 20
MAX_DEPTH = 16
MAX_ITEMS = 5_000_000  # Commas and opening brackets.
MAX_LENIENT = 16 << 20
MAX_DIGITS = 4300  # As for Python's integers.
INT64 = range(-(2**63), 2**63)

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_BRACES_TO_BRACKETS = bytes.maketrans(b"{}", b"[]")
_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
_SLIPS = {"`": "remove the marks around the JSON", "/": "a comment starts with # or //"}
_SLIPS |= dict.fromkeys("\u2018\u201c\u201d\u201e", "use plain quotes")
# Each match is a run of JSON but for its kind of quotes, or one thing that needs more thought.
_LENIENT = re.compile(
    r"""(?P<plain>(?:
          "[^"'\\]*+" | '[^"'\\\0-\x1f]*+'
        | [\s:\[\]{}]++
        | ,(?!\s*+(?:(?:\#|//)[^\n]*+\s*+)*[\]}])
        | (?:-?(?:0|[1-9]\d*+)(?:\.\d++)?(?:[eE][-+]?\d++)?|true|false|null)(?![\w.:/-])
        ){1,1000})
    | , | (?:\#|//)[^\n]*+ | [\xa0\ufeff]
    | (?P<string>"[^"\\]*+(?:\\.[^"\\]*+)*"?)
    | (?P<quoted>'[^'\\\n]*+(?:\\.[^'\\\n]*+)*')
    | (?P<word>[^\s\xa0,\[\]{}"]++)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def too_many_digits() -> BadInput:
    return BadInput(f"a number has at most {MAX_DIGITS:,} digits")


def exact_number(text: str) -> int | float:
    """Reads a decimal number as the switch does: whole and within 64 bits, or else a double."""
    if len(text) > MAX_DIGITS:
        raise too_many_digits()
    nearest = float(text)
    if not math.isfinite(nearest):
        raise BadInput(f"the number {text[:40]} is out of range")
    if not nearest.is_integer() or abs(nearest) > 2**63:
        return nearest
    if abs(nearest) < 2**53:
        return int(nearest)
    exact = Decimal(text)
    if exact == exact.to_integral_value() and int(exact) in INT64:
        return int(exact)
    return int(nearest) if int(nearest) in INT64 else nearest


def parse(data: bytes) -> Any:
    """Returns the value in a body. An empty body is an empty object."""
    text = utf8(data)
    if not text.strip():
        return {}
    if len(text) > MAX_ITEMS and sum(map(text.count, ",[{")) > MAX_ITEMS:
        raise BadInput(f"a body has at most {MAX_ITEMS:,} commas and brackets; split it")
    try:
        try:
            value = _DECODER.decode(text)
        except json.JSONDecodeError:
            if len(data) > MAX_LENIENT:
                raise
            text = _LENIENT.sub(_rewrite, text)
            value = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        near = show(text[error.pos : error.pos + 20])
        near += f"; over {MAX_LENIENT >> 20} MiB, only plain JSON is read" * (
            len(data) > MAX_LENIENT
        )
        raise BadInput(f"line {error.lineno}: not JSON: {error.msg}, at {near}") from None
    except ValueError:
        raise too_many_digits() from None
    except RecursionError:
        raise _too_deep() from None
    _check_depth(text)
    return value


def _too_deep() -> BadInput:
    return BadInput(f"the body is nested more than {MAX_DEPTH} deep")


def _check_depth(text: str) -> None:
    unescaped = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_BRACES_TO_BRACKETS, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = b"".join(structure.split(b'"')[::2])
    for _ in range(MAX_DEPTH):
        brackets = brackets.replace(b"[]", b"")
    if brackets:
        raise _too_deep()


def _rewrite(found: re.Match[str]) -> str:
    if plain := found["plain"]:
        return plain.replace("'", '"')
    word = found["word"]
    if found["quoted"]:
        try:
            return json.dumps(ast.literal_eval(found["quoted"]))
        except (SyntaxError, ValueError):
            return found[0]
    if not word:
        return found["string"] or ""
    if word in _CONSTANTS:
        return _CONSTANTS[word]
    if re.fullmatch("0[xX][0-9a-fA-F]{1,32}", word):
        return str(int(word, 16))
    start = found.start("word")
    line = found.string.count("\n", 0, start) + 1
    key = re.search(r"""(\w+)["']\s*:\s*$""", found.string[max(0, start - 80) : start])
    place = f"line {line}: {key[1]}" if key else f"line {line}"
    if fix := _SLIPS.get(word[0]):
        raise BadInput(f"{place}: unexpected {word[:60]}; {fix}")
    what = "address" if re.fullmatch(r"[\da-fA-F]*([.:][\da-fA-F/]*){2,}", word[:99]) else "text"
    raise BadInput(f"{place}: unquoted {what} {word[:60]}; write {show(word.rstrip(':'))}")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise BadInput(f"repeated key {show(key)}; give it once")
    return result


def _constant(name: str) -> None:
    raise BadInput(f"{name} is not a finite number")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=exact_number, parse_constant=_constant
)
