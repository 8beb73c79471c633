"""The main job: a rule POSTed to the controller filters and redirects readings in the switch."""

import json
import math
import random
from dataclasses import asdict
from typing import Any

from evs_tools import model, traffic
from evs_tools.build import build
from evs_tools.errors import EvsError
from evs_tools.outcome import account
from evs_tools.progress import console, working
from evs_tools.switch import has_afxdp
from evs_tools.testbeds.base import DPID, EVENT_PORT
from evs_tools.testbeds.controller import controller
from evs_tools.testbeds.hosts import BROKER, SINK
from evs_tools.testbeds.namespaces import NamespaceTestbed


def built_in_rows() -> list[str]:
    """Returns made-up temperatures from four sensors: a daily swing, noise and two hot spells."""
    rng = random.Random(1)

    def celsius(step: int, sensor: int) -> float:
        spell = 18 * math.exp(-(((step - 400 * sensor) / 60) ** 2)) if sensor % 2 else 0
        return 22 + sensor + 4 * math.sin(step / 230) + spell + rng.gauss(0, 0.3)

    return [f"TEMP,{celsius(t, s):.2f},{s}" for t in range(2500) for s in range(1, 5)]


def top_tenth(rows: list[str]) -> str:
    """Returns a gate that passes the highest tenth of the readings."""
    texts = (row.split(",")[1] for row in rows)
    present = sorted((t for t in texts if math.isfinite(model.value(t))), key=model.value)
    if not present:
        raise EvsError("the column has no numbers")
    return f"set_min:{present[len(present) * 9 // 10]}"


def rest_body(rule: model.Rule) -> dict[str, Any]:
    """Returns the request that applies `rule` to the events addressed to the broker."""
    gates = [action.split(":") for gate in rule.gates for action in gate.split(",")]
    names = {"win_max": "SET_WIN_MAX", "mov_max": "SET_MOV_MAX"}
    actions: list[dict[str, Any]] = []
    for name, text in gates:
        value = model.value(text)
        whole = value % 1 == 0 and abs(value) < 2**53
        actions.append(
            {"type": names.get(name, name.upper()), "value": int(value) if whole else value}
        )
    return {
        "dpid": DPID,
        "priority": 11112,
        "match": {
            "dl_type": 0x0800,
            "nw_proto": 17,
            "nw_dst": BROKER.ip,
            "tp_dst": EVENT_PORT,
            **rule.match,
        },
        "actions": [*actions, {"type": "set_nw_dst", "nw_dst": SINK.ip}, {"type": "NORMAL"}],
    }


def run(
    rows: list[str], gates: tuple[str, ...], ports: str | None, rate: int | None
) -> tuple[dict[str, Any], list[str]]:
    """Sends `rows`, all of one type, through `gates`. Returns a summary and what arrived."""
    rule = model.Rule(rows[0].split(",")[0], gates=gates or (top_tenth(rows),))
    expected = model.verdicts([rule], rows)
    body = rest_body(rule)

    switch = build()
    if not ports:
        ports = "afxdp" if has_afxdp() else "afpacket"
        if ports != "afxdp":
            console.print("This kernel lacks AF_XDP, so the demo uses AF_PACKET, which is slower.")
    rate = rate or min(max(len(rows) // 10, 5000), 50000 if ports == "afxdp" else 5000)

    with NamespaceTestbed(switch, ports) as testbed, controller(testbed) as rest:
        console.print(f"Three hosts are on EVS, through {testbed.label} ports.\n")
        console.print(f"POST /stats/flowentry/add\n{_compact(body)}", soft_wrap=True)
        rest.post("/stats/flowentry/add", body)
        console.print("The rule is live.\n")

        traffic.introduce(testbed)
        with (
            traffic.listening(
                testbed.broker, "evntsink", "--listen", f"{BROKER.ip}:{EVENT_PORT}"
            ) as at_broker,
            working(f"Sending {len(rows):,} events to the broker's address, {rate:,} a second"),
        ):
            delivery = traffic.stream(testbed, rows, expected, rate, keep=True)
        stored = rest.get(f"/switches/{DPID}/rules")

    filtered = sum(gate["dropped"] for entry in stored for gate in entry["gates"])
    outcome = account([rule], rows, expected, delivery, filtered)
    summary = {
        "ports": ports,
        "gates": rule.gates,
        "selected": sum(expected),
        **asdict(outcome),
        "reached_broker": at_broker.report["received"],
        "p50_us": delivery.latency.get("p50_us"),
        "p99_us": delivery.latency.get("p99_us"),
    }
    return summary, delivery.datagrams


def _compact(body: dict[str, Any]) -> str:
    """Returns `body` as JSON with a line for each member and each action."""
    lines = [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in body.items() if k != "actions"]
    actions = ",\n             ".join(map(json.dumps, body["actions"]))
    return "{" + ",\n ".join([*lines, f'"actions": [{actions}]']) + "}"
