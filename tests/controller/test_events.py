"""Event rules through REST, on the patched switch."""

import socket
from contextlib import closing

import httpx
import pytest

from evs_tools import debs, process
from tests.controller.rig import DPID, UDP, out, rule, send_events

LONG = "building-7/" * 20 + "é"
GATES = [
    {"type": "set_max", "val": 9007199254740993},
    {"type": "SET_MIN", "value": "-0.1"},
    {"type": "SET_CMP", "value": 1},
    {"type": "SET_MOV_MAX", "value": 1e300},
    {"type": "SET_WIN", "val": 100},
    {"type": "SET_MOV_MAX", "val": 5},
]
MOVING = rule(UDP | {"e_type": "TEMP"}, [{"type": "SET_MOV_MAX", "value": 20}, out(2)])


def test_fields_and_gates_come_back_as_they_were_sent(patched):
    match = UDP | {"e_type": LONG, "e_attr1": -(2**63), "e_attr2": "2.50"}
    patched.add(rule(match, [*GATES, out(2)]))
    for _ in range(2):
        (flow,) = patched.stats()
        assert (flow["match"], flow["actions"]) == (match, [*GATES, "OUTPUT:2"])
        patched.restart_controller()
        assert patched.metric("evs_corrections_total") == 0


def test_the_switch_reads_what_we_write_and_we_read_what_it_writes(patched):
    text = "udp,e_type=A,e_attr1=80,e_attr2=0.1 actions=set_max:9007199254740993,attr_cmp:1,"
    text += "set_win:3,win_max:5,output:2"
    match = UDP | {"e_type": "A", "e_attr1": 80, "e_attr2": 0.1}
    gates = [("SET_MAX", 9007199254740993), ("ATTR_CMP", 1), ("SET_WIN", 3), ("SET_WIN_MAX", 5)]
    actions = [{"type": name, "value": value} for name, value in gates]

    patched.switch.ofctl("-OOpenFlow13", "add-flow", "br0", f"priority=5,{text}")
    (flow,) = patched.stats()
    assert (flow["match"], flow["actions"]) == (match, [*actions, "OUTPUT:2"])
    by_hand = patched.dump()
    patched.reset()
    patched.add(rule(match, [*actions, out(2)]))
    assert patched.dump() == by_hand


@pytest.mark.parametrize("name", ["T" * 31, "T" * 32, LONG])
def test_a_name_of_any_length_matches_its_events(patched, name):
    patched.add(rule(UDP | {"e_type": name}, [{"type": "SET_MIN", "value": 0}]))
    send_events(patched.switch, [f"{name}x,1", f"{name},1"])
    process.wait_for(lambda: patched.rules()[0]["gates"][0]["passed"] == 1, "one event to pass")


def test_acknowledged_means_live(patched):
    for limit in range(30):
        patched.add(rule(UDP | {"e_type": "T"}, [{"type": "SET_MAX", "value": limit}, out(2)]))
        send_events(patched.switch, [f"T,{limit}", f"T,{limit + 1}"])
        process.wait_for(
            lambda: [(g["passed"], g["dropped"]) for g in patched.rules()[0]["gates"]] == [(1, 1)],
            "both events to meet the new rule",
        )


def test_state_survives_the_controller_and_other_changes(patched):
    def gate():
        return patched.rules()[0]["gates"][0]

    patched.add(MOVING)
    send_events(patched.switch, ["TEMP,50", "TEMP,30", "TEMP"])
    process.wait_for(lambda: gate()["dropped"] == 2, "the events")
    before = gate()
    assert (before["passed"], before["absent"], before["state"][0]["threshold"]) == (1, 1, "50")
    patched.restart_controller()
    patched.add([MOVING, rule(priority=1)])
    assert gate() | {"id": 0} == before | {"id": 0}


def test_prometheus_scrapes_the_metrics(patched, tmp_path):
    name = 'T"\\{}'
    patched.add(MOVING | {"match": UDP | {"e_type": name}})
    send_events(patched.switch, [f"{name},{value}" for value in (50, 30, 40)])
    package = debs.unpacked("prometheus")
    (tmp_path / "prometheus.yml").write_text(
        "scrape_configs: [{job_name: evs, scrape_interval: 1s, "
        f"static_configs: [{{targets: ['{patched.controller.url[7:]}']}}]}}]"
    )
    with closing(socket.create_server(("127.0.0.1", 0))) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def query(expression):
        try:
            reply = httpx.get(
                f"http://{address}/api/v1/query", params={"query": expression}, trust_env=False
            )
        except httpx.ConnectError:
            return None
        return reply.is_success and reply.json()["data"]["result"]

    with process.running(
        package / "usr/bin/prometheus",
        *("--config.file", tmp_path / "prometheus.yml", "--storage.tsdb.path", tmp_path / "data"),
        *("--web.listen-address", address, "--log.level", "error"),
    ):
        (series,) = process.wait_for(lambda: query("evs_gate_dropped_total == 2"), "a scrape", 60)
        assert (series["metric"]["e_type"], series["metric"]["dpid"]) == (name, str(DPID))
        assert query("up == 1") and query("evs_switch_connected == 1")
