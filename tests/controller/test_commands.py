"""evs rules, top, health and doctor."""

import json
import socket
import subprocess

import pytest

from evs_tools import process
from evs_tools.controller import point_at
from tests.controller.rig import DEFAULT, DPID, EVS, UDP, evs, out, rule, send_events, udp_rule

MOVING = rule(UDP | {"e_type": "[b]T\x1b"}, [{"type": "SET_MOV_MAX", "value": 20}, out(2)])


def failure(rig, *args, **options):
    with pytest.raises(process.CommandError) as caught:
        rig.evs(*args, **options)
    return caught.value.returncode, caught.value.stderr


def doctor(rig, url=None):
    options = ("--url", url or rig.controller.url, "--rundir", rig.switch.rundir, "--json")
    done = subprocess.run([*EVS, "doctor", *options], capture_output=True, check=False)
    problems = [f"{f['what']}: {f['fix']}" for f in json.loads(done.stdout) if f["level"] != "ok"]
    assert done.returncode == bool(problems)
    return "\n".join(problems)


def test_add_list_repair_and_delete(stock, tmp_path):
    one, more = tmp_path / "one.json", tmp_path / "more.json"
    one.write_text('{"priority": 5, "match": {"dl_type": 0x0806,},\r\n}', "utf-8-sig")
    more.write_text(json.dumps([udp_rule(1, [out(2)]), udp_rule(2)]))
    assert stock.evs("rules", "add", one, more) == "Added 3 rules\n"
    listing = stock.evs("rules", "list").splitlines()
    (line,) = [line for line in listing if line.endswith("tp_dst=1 -> output:2")]
    assert line.split()[1:4] == ["0", "5", "live"]

    stock.switch.ofctl("del-flows", "br0", "arp")
    assert "missing" in [each["status"] for each in stock.evs_json("rules", "list")]
    assert stock.evs("rules", "repair") == "Restored 1 rule\n"

    assert stock.evs_json("rules", "delete", line.split()[0]) == {"rules": 1}
    assert stock.evs("rules", "delete", "--file", one) == "Deleted 1 rule\n"
    assert stock.dump() == [DEFAULT, "priority=5,udp,tp_dst=2 actions=drop"]
    stock.evs("rules", "delete", "--all")
    assert stock.dump() == [DEFAULT]


def test_exit_codes(stock):
    status, message = failure(stock, "rules", "add", "-", input='{"match": {"nw_dst": 10.1.1.1}}')
    assert (status, "<stdin>: line 1: nw_dst: unquoted address" in message) == (1, True)
    assert failure(stock, "rules", "add", "-", input="")[0] == 1
    assert failure(stock, "rules", "delete", "abc")[0] == 1
    assert failure(stock, "rules", "delete")[0] == 2
    assert stock.evs("health") == "ok\n"
    with socket.socket() as silent, pytest.raises(process.CommandError) as caught:
        silent.bind(("127.0.0.1", 0))
        evs("health", "--url", f"http://127.0.0.1:{silent.getsockname()[1]}")
    assert caught.value.returncode == 3


def test_top_shows_rates_and_state(patched):
    patched.add(MOVING)
    command = (*EVS, "top", "--url", patched.controller.url, "--json", "--interval", 0.1)
    with process.running(*command, "--count", 300, stdout=subprocess.PIPE) as top:
        top.stdout.readline()
        send_events(patched.switch, [f"[b]T\x1b,{value}" for value in (50, 1, 2, 3)])
        rates = (each["per_second"] for line in top.stdout for each in json.loads(line))
        busy = next(each for each in rates if each["dropped"])
    assert busy["dropped"] == pytest.approx(3 * busy["passed"], rel=0.2)
    table = patched.evs("top", "--count", 1, "--interval", 0.1)
    assert 'e_type="[b]T\\u001b"' in table
    assert "threshold=50" in table
    assert "\x1b" not in table


def test_doctor_explains_broken_set_ups(patched):
    switch = patched.switch
    switch.vsctl("set", "Bridge", "br0", "datapath_type=netdev")
    assert doctor(patched) == ""

    patched.add(udp_rule(1))
    switch.ofctl("del-flows", "br0", "udp")
    switch.vsctl("set-fail-mode", "br0", "standalone", "--", "add-port", "br0", "bad")
    switch.vsctl("set", "Interface", "bad", "type=nonsense")
    report = doctor(patched)
    assert "lacks 1 stored rules" in report
    assert "whenever the controller is away: ovs-vsctl set-fail-mode br0 secure" in report
    assert "cannot use port bad" in report
    switch.vsctl("del-port", "bad")

    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        nowhere = f"127.0.0.1:{silent.getsockname()[1]}"
        point_at(switch, "br0", f"tcp:{nowhere}")
        process.wait_for(lambda: not patched.api.get("/stats/switches"), "the switch to leave")
        assert f"has not reached this controller; it tries tcp:{nowhere}" in doctor(patched)
        assert failure(patched, "health")[0] == 1
        assert "no answer from the controller" in doctor(patched, f"http://{nowhere}")
    switch.vsctl("set", "Bridge", "br0", "protocols=OpenFlow10")
    assert "OpenFlow 1.3 turned off" in doctor(patched)
    switch.vsctl("clear", "Bridge", "br0", "protocols")
    switch.stop()
    assert "ovs-vswitchd is not running" in doctor(patched)
    switch.start()
    patched.controller.attach(switch)


def test_doctor_names_an_unpatched_switch(stock):
    assert f"switch {DPID}: the switch is unpatched" in doctor(stock)
