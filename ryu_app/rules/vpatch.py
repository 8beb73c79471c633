"""The gates that match payloads. Their operand is the name of a pattern set."""

import re
from functools import partial
from typing import Any

from ryu_app.errors import BadInput, show
from ryu_app.rules.values import Kind

OPERATORS = {"VPATCH": 6, "VPATCH_MISS": 7, "VPATCH_MARK": 8}

_NAME = r"[A-Za-z0-9_.-]{1,63}"


def _read_name(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(_NAME, value):
        raise BadInput(
            f"{show(value)} is not the name of a pattern set: 1 to 63 letters, digits, _, - or ."
        )
    return value


SET_NAME = Kind(_read_name, {"type": "string", "pattern": f"^{_NAME}$"})


def _encode(operands: dict[str, Any]) -> bytes:
    return str(operands["value"]).encode() + b"\0"


def _decode(kind: str, data: bytes) -> list[dict[str, Any]]:
    return [{"type": kind, "value": data.rstrip(b"\0").decode(errors="replace")}]


FORMS = [
    (operator, (kind,), {"value": SET_NAME}, _encode, partial(_decode, kind))
    for kind, operator in OPERATORS.items()
]
"""The fields of each one's Gate."""
