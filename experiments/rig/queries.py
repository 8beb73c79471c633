"""Puts a query on a DpdkRig."""

from collections.abc import Callable
from dataclasses import dataclass

from evs_tools import process, replay
from evs_tools.errors import EvsError
from experiments.dpdk_rig import EVENT_PORT, FORWARD, DpdkRig
from ryu_app.queries import linker
from ryu_app.queries.compiler import compile_module

HEAD = f"""
CREATE SOURCE TEMP (celsius FLOAT, humidity FLOAT, sensor TEXT)
    FORMAT EVNT AT '10.0.0.2:{EVENT_PORT}';
CREATE STREAM out AT '10.1.1.1:{EVENT_PORT}';
"""


@dataclass(frozen=True)
class Case:
    name: str
    text: Callable[[], str]
    n_sensors: int = 100
    n_keys: int = 0  # That the table has to hold.
    numbered: bool = False  # Sensors are numbers, not texts.


def _first_statement(rig: DpdkRig) -> dict[str, int]:
    shown = replay.control(rig.switch, "object/show", kind=linker.KIND, name=linker.NAME, limit=1)
    (listener,), (statement,) = shown["listeners"], shown["statements"]
    if listener["uncovered"] or listener["non_events"] or statement.get("overflowed"):
        raise EvsError(f"the query did not process every event: {shown}")
    return dict(statement)


def load(rig: DpdkRig, case: Case, packets: list[bytes]) -> float | None:
    """Returns once the table has its keys, with the bytes for each if there are any."""
    head = HEAD.replace("sensor TEXT", "sensor INT") if case.numbered else HEAD
    program = linker.Program([compile_module("benchmark", head + case.text())])
    rig.load([FORWARD], packets, warm_up=0)
    with rig.running() as switch:
        replay.install(switch, program, lambda _: bytes.fromhex("020000000101"), [FORWARD])

        def is_ready() -> bool:
            statement = _first_statement(rig)
            return statement["selected"] > 10 and statement.get("keys", 0) >= case.n_keys

        process.wait_for(is_ready, "the query to get its events")
        statement = _first_statement(rig)
        rig.measure(0.1)
    return statement["memory"] / statement["keys"] if case.n_keys else None
