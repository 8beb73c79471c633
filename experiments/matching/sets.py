"""Pattern sets on a switch that has no controller."""

import json
from collections.abc import Sequence
from typing import Any

from evs_tools.switch import Switch
from ryu_app.patterns.signature import Signature, encode


def _control(switch: Switch, command: str, name: str, *file: str) -> dict[str, Any]:
    request = json.dumps({"command": command, "kind": "patterns", "name": name})
    return dict(json.loads(switch.appctl("evs/control", "br0", request, *file)))


def put_set(switch: Switch, name: str, signatures: Sequence[Signature]) -> None:
    image = switch.rundir / "patterns"
    image.write_bytes(encode(signatures))
    _control(switch, "object/put", name, str(image))


def show_set(switch: Switch, name: str) -> dict[str, Any]:
    return _control(switch, "object/show", name)
