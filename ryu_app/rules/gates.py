"""The gates. A new operator is one entry in GATES."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ryu_app.openflow import wire
from ryu_app.rules import values, vpatch
from ryu_app.rules.values import Kind

Action = dict[str, Any]


class Gate(NamedTuple):
    """One operator of the gate action.

    `types` are its REST names. `keys` are its operands; "val" is another spelling of "value".
    `encode` gets the operands, each read by its kind, and returns the operator's arguments.
    `decode` turns those back into REST actions, for flows that the controller did not add.
    A gate with `then` takes two actions: the second has one of those types, and a number that
    `encode` gets under the key "then".
    """

    operator: int
    types: tuple[str, ...]
    keys: dict[str, Kind]
    encode: Callable[[dict[str, Any]], bytes]
    decode: Callable[[bytes], list[Action]]
    defaults: dict[str, Any] = {}  # noqa: RUF012
    then: tuple[str, ...] = ()

    def action(self, operands: dict[str, Any]) -> bytes:
        arguments = wire.pad(self.encode(operands))
        length = wire.GATE.size + len(arguments)
        return wire.GATE.pack(0xFFFF, length, wire.EVS_ID, 0, self.operator, 0) + arguments


def _threshold(operator: int, name: str) -> Gate:
    return Gate(
        operator,
        (name,),
        {"value": values.NUMBER},
        lambda operands: operands["value"],
        lambda data: [{"type": name, "value": values.decode_number(data)}],
    )


GATES = [
    _threshold(1, "SET_MAX"),
    _threshold(2, "SET_MIN"),
    Gate(
        3,
        ("ATTR_CMP", "SET_CMP"),
        {"value": values.unsigned(2, top=2)},
        lambda operands: operands["value"].to_bytes(8),
        lambda data: [{"type": "ATTR_CMP", "value": int.from_bytes(data)}],
    ),
    _threshold(4, "SET_MOV_MAX"),
    Gate(
        5,
        ("SET_WIN",),
        {"value": values.unsigned(63)},
        lambda operands: operands["then"] + operands["value"].to_bytes(8),
        lambda data: [
            {"type": "SET_WIN", "value": int.from_bytes(data[16:])},
            {"type": "SET_WIN_MAX", "value": values.decode_number(data)},
        ],
        then=("SET_WIN_MAX", "SET_MOV_MAX"),
    ),
    *(Gate(*form) for form in vpatch.FORMS),
]

BY_TYPE = {name: gate for gate in GATES for name in gate.types}
BY_OPERATOR = {gate.operator: gate for gate in GATES}
# Types that may be the second action of a gate, and the type of the first.
SECOND_HALVES = {name: gate.types[0] for gate in GATES for name in gate.then}
