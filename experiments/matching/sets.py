"""Pattern sets on a switch that has no controller."""

from collections.abc import Sequence
from typing import Any

from evs_tools.replay import control
from evs_tools.switch import Switch
from ryu_app.patterns.signature import Signature, encode


def put_set(switch: Switch, name: str, signatures: Sequence[Signature]) -> None:
    control(switch, "object/put", encode(signatures), kind="patterns", name=name)


def show_set(switch: Switch, name: str) -> dict[str, Any]:
    return dict(control(switch, "object/show", kind="patterns", name=name))
