"""Examines a controller and the switch on this machine. Changes nothing."""

import json
import socket
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from evs_tools.client import Client, Rejected, Unreachable
from evs_tools.operate.daemons import pid_of

Row = dict[str, Any]
_TABLES = ("Bridge", "Controller", "Port", "Interface")


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    what: str
    fix: str | None = None


def examine(client: Client, rundir: Path | None) -> Iterator[Finding]:
    """`rundir` holds the sockets of the switch on this machine, if there is one."""
    switches = None
    try:
        switches = client.get("/switches")
    except Unreachable as error:
        fix = "start it with `evs up` or `evs controller`, or name it with --url"
        yield Finding("problem", error.message, fix)
    except Rejected as error:
        fix = "pass its --token-file" if error.status == 401 else "name the controller with --url"
        yield Finding("problem", error.message, fix)
    else:
        yield Finding("ok", f"the controller answers at {client.url}")
        for switch in switches:
            yield from _switch(client, switch)
        if not any(switch["connected"] for switch in switches):
            fix = "start one with `evs up`, or point a bridge at the controller"
            yield Finding("problem", "no switch is connected", None if rundir else fix)
    if rundir:
        connected = {each["dpid"] for each in switches or () if each["connected"]}
        yield from _local_switch(rundir, None if switches is None else connected)


def _switch(client: Client, switch: Row) -> Iterator[Finding]:
    name = f"switch {switch['dpid']}"
    for problem in switch["problems"]:
        forget = f"if it is gone for good, DELETE /switches/{switch['dpid']}"
        yield Finding("problem", f"{name}: {problem}", None if switch["connected"] else forget)
    if not switch["connected"]:
        return
    if switch["events"]:
        yield Finding("ok", f"{name} is connected, and runs event rules")
    else:
        cause, _, fix = switch["no_events_because"].partition("; ")
        yield Finding("problem", f"{name}: {cause}", fix)
    states = Counter(rule["status"] for rule in client.get(f"/switches/{switch['dpid']}/rules"))
    if states["missing"]:
        what = f"{name} lacks {states['missing']} stored rules, which something else deleted"
        yield Finding("problem", what, "evs rules repair")


def _read_database(path: Path) -> dict[str, dict[str, Row]]:
    """Returns OVSDB's rows, by table and UUID."""
    selects = [{"op": "select", "table": table, "where": []} for table in _TABLES]
    request = {"id": 0, "method": "transact", "params": ["Open_vSwitch", *selects]}
    with socket.socket(socket.AF_UNIX) as server:
        server.settimeout(10)
        server.connect(str(path))
        server.sendall(json.dumps(request).encode())
        data = b""
        while chunk := server.recv(1 << 20):
            try:
                results = json.loads(data := data + chunk)["result"]
            except ValueError:  # The protocol has no framing: a reply ends when it parses.
                continue
            return {
                table: {row["_uuid"][1]: row for row in result["rows"]}
                for table, result in zip(_TABLES, results, strict=True)
            }
    raise ConnectionResetError(0, "it closed the connection")


def _items(cell: Any) -> list[Any]:
    """Returns the members of an OVSDB set, which is bare if it has just one."""
    members = cell[1] if isinstance(cell, list) and cell[0] == "set" else [cell]
    return [member[1] if isinstance(member, list) else member for member in members]


def _local_switch(rundir: Path, connected: set[int] | None) -> Iterator[Finding]:
    try:
        tables = _read_database(rundir / "db.sock")
        running = pid_of(rundir / "ovs-vswitchd.pid")
    except PermissionError:
        yield Finding("warning", f"cannot read the switch's settings in {rundir}", "use sudo")
        return
    except OSError as error:
        what = f"ovsdb-server does not answer in {rundir}: {error.strerror or error}"
        yield Finding("problem", what, "start the switch with `evs up`")
        return
    if not running:
        fix = f"see {rundir}/ovs-vswitchd.log, and start it again with `evs up`"
        yield Finding("problem", "ovs-vswitchd is not running", fix)
    if not tables["Bridge"]:
        yield Finding("problem", "the switch has no bridge", "make one with `evs up`")
    for bridge in tables["Bridge"].values():
        findings = list(_bridge(bridge, tables, connected if running else None))
        yield from findings or [Finding("ok", f"bridge {bridge['name']} is set up well")]


def _bridge(
    bridge: Row, tables: dict[str, dict[str, Row]], connected: set[int] | None
) -> Iterator[Finding]:
    name = bridge["name"]

    def problem(what: str, fix: str) -> Finding:
        return Finding("problem", f"bridge {name} {what}", fix)

    controllers = [tables["Controller"][uuid] for uuid in _items(bridge["controller"])]
    if not controllers:
        fix = f"ovs-vsctl set-controller {name} tcp:127.0.0.1:6653 (this empties its flow table)"
        yield Finding("warning", f"bridge {name} has no controller", fix)
        return
    if bridge["datapath_type"] in ("", "system"):
        fix = f"ovs-vsctl set Bridge {name} datapath_type=netdev"
        yield problem("uses the kernel's datapath, which cannot run event rules", fix)
    if _items(bridge["fail_mode"]) != ["secure"]:
        fix = f"ovs-vsctl set-fail-mode {name} secure"
        yield problem("will delete its rules whenever the controller is away", fix)
    if "OpenFlow13" not in (_items(bridge["protocols"]) or ["OpenFlow13"]):
        yield problem("has OpenFlow 1.3 turned off", f"ovs-vsctl clear Bridge {name} protocols")
    elif connected is not None and connected.isdisjoint(
        int(dpid, 16) for dpid in _items(bridge["datapath_id"])
    ):
        targets = ", ".join(
            f"{each['target']} ({dict(each['status'][1]).get('last_error', 'no error yet')})"
            for each in controllers
        )
        fix = "make that the controller's --openflow address, with ssl: if it uses TLS"
        yield problem(f"has not reached this controller; it tries {targets}", fix)

    ports = [tables["Port"][uuid] for uuid in _items(bridge["ports"])]
    for interface in (tables["Interface"][u] for p in ports for u in _items(p["interfaces"])):
        port = interface["name"]
        if errors := _items(interface["error"]):
            fix = f"correct it, or remove it with ovs-vsctl del-port {port}"
            yield problem(f"cannot use port {port}: {errors[0]}", fix)
        elif interface["type"] != "internal" and _items(interface["link_state"]) == ["down"]:
            fix = f"check its cable or peer, and: ip link set {port} up"
            yield Finding("warning", f"bridge {name}: the link of port {port} is down", fix)
