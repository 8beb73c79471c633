"""Queries between real hosts, under the controller and on the real clock."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

from evs_tools import process
from evs_tools.client import Rejected
from evs_tools.testbeds.base import BRIDGE, DPID, EVENT_PORT
from evs_tools.testbeds.hosts import BROKER, SINK, SOURCE
from tests.controller.network import make_network
from tests.controller.rig import EVS, UDP, shared

HEAD = f"""
CREATE SOURCE TEMP (celsius FLOAT, sensor TEXT) FORMAT EVNT AT '{BROKER.ip}:{EVENT_PORT}';
CREATE STREAM hot AT '{SINK.ip}:{EVENT_PORT}';
CREATE STREAM stats AT '{SINK.ip}:9878';
"""
HOT = "INSERT INTO hot SELECT * FROM TEMP WHERE celsius >= 80 CONSUME;\n"
RISING = "DROP FROM TEMP QUALIFY celsius < max(celsius) OVER (PARTITION BY sensor);\n"
COUNT = "INSERT INTO stats SELECT count(*) AS n FROM TEMP GROUP BY TUMBLE(3000 DAYS);\n"

_net, net = shared(make_network, "patched_build")


def put(net, text, name="main", **options):
    return net.api.call("PUT", f"/queries/{name}", content=text, params=options)


def send(net, *events, to=BROKER.ip):
    return net.send(SOURCE, to, list(events))


def evs(net, *args, **options):
    return net.testbed.netns.run(*EVS, "query", *args, "--url", net.controller.url, **options)


@contextmanager
def listening(net, role=SINK, port=9878):
    with net.testbed.namespaces[role].entered():
        listener = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    with listener:
        listener.bind(("::", port))
        listener.settimeout(20)
        yield listener


def received(listener):
    return json.loads(listener.recv(65535))


def test_drop_redirect_copy_and_window(net):
    text = f"""{HEAD} DROP FROM TEMP WHERE celsius < -40; {HOT}
        INSERT INTO hot SELECT * FROM TEMP WHERE sensor = 'watched';
        INSERT INTO stats SELECT sensor, count(*) AS n FROM TEMP WHERE celsius > 85
            GROUP BY sensor, TUMBLE(200 MILLISECONDS);"""
    with listening(net) as stats:
        assert put(net, text)["warnings"] == []
        assert send(net, "TEMP,-50,a", "TEMP,20,a", "TEMP,90,a", "TEMP,21,watched", "HUM,99") == {
            SINK: ["TEMP,90,a", "TEMP,21,watched"],
            BROKER: ["TEMP,20,a", "TEMP,21,watched", "HUM,99"],
        }
        result = received(stats)
    assert (result["sensor"], result["n"]) == ("a", 1)
    assert result["window_end"] <= time.time()

    status = net.api.get("/queries/main")
    assert [each["results"] for each in status["statements"]] == [1, 1, 1, 1]
    assert [each["sent"] for each in status["streams"]] == [2, 1]
    assert status["sources"][0].items() >= {"events": 4, "uncovered": 1, "removed": 2}.items()
    assert "time window" in evs(net, "show", "main")


def test_silence_is_reported_with_no_traffic_and_no_controller(net):
    text = """INSERT INTO stats SELECT sensor, count(*) AS n FROM TEMP
        GROUP BY sensor, SILENCE(2 SECONDS) EXPECT ('never')"""
    with listening(net) as stats:
        put(net, HEAD + text)
        net.controller.stop(kill=True)
        try:
            alert = received(stats)
            assert (alert["sensor"], alert["n"]) == ("never", 0)
            assert alert["window_end"] <= time.time()
        finally:
            net.controller.start()
            net.controller.wait_for_switch(DPID)


def test_unchanged_statements_keep_their_state(net):
    with listening(net) as stats:
        put(net, HEAD + RISING + COUNT)
        assert send(net, "TEMP,50,a", "TEMP,40,a") == {BROKER: ["TEMP,50,a"]}
        put(net, f"{HEAD}-- a comment\n{HOT}{RISING.lower()}")
        assert received(stats).items() >= {"n": 1, "partial": True}.items()
        assert send(net, "TEMP,45,a", "TEMP,85,a") == {SINK: ["TEMP,85,a"]}

    net.controller.stop(kill=True)
    net.controller.start()
    net.controller.wait_for_switch(DPID)
    assert send(net, "TEMP,84,a", "TEMP,86,a") == {SINK: ["TEMP,86,a"]}


def test_a_clean_stop_flushes_and_a_restart_restores(net):
    with listening(net) as stats:
        put(net, HEAD + HOT + COUNT)
        send(net, "TEMP,1", "TEMP,2")
        switch = net.testbed.switch
        switch.appctl("exit")
        assert received(stats).items() >= {"n": 2, "partial": True}.items()
    process.wait_for(lambda: not net.api.get("/stats/switches"), "the switch to leave")
    switch.restart()
    net.controller.wait_for_switch(DPID)
    assert send(net, "TEMP,90") == {SINK: ["TEMP,90"]}


def test_a_bad_file_changes_nothing(net):
    put(net, HEAD + HOT)
    with pytest.raises(Rejected, match='line 5, column 22: unknown column "celsus"; did you mean'):
        put(net, HEAD + "DROP FROM TEMP WHERE celsus > 1;")
    with pytest.raises(Rejected, match="one format"):
        put(net, f"CREATE SOURCE x FORMAT RAW AT '{BROKER.ip}:{EVENT_PORT}'", name="second")
    assert [each["name"] for each in net.api.get("/queries")] == ["main"]
    assert send(net, "TEMP,90") == {SINK: ["TEMP,90"]}


@pytest.mark.parametrize(
    ("match", "actions", "arrivals"),
    [
        ({"nw_src": SOURCE.ip, "nw_dst": BROKER.ip, "e_type": "TEMP"}, [], {}),
        ({"nw_dst": SINK.ip, "e_type": "TEMP"}, [], {BROKER: ["TEMP,20"]}),
        (
            {"nw_dst": BROKER.ip, "e_type": "TEMP"},
            [{"type": "SET_MAX", "val": 100}],
            {SINK: ["TEMP,90"], BROKER: ["TEMP,20"]},
        ),
    ],
)
def test_queries_do_not_bypass_drop_rules(net, match, actions, arrivals):
    put(net, HEAD + HOT)
    rule = {"dpid": DPID, "priority": 5, "match": UDP | match, "actions": actions}
    assert net.add(rule).status_code == 200
    assert send(net, "TEMP,20", "TEMP,90", "TEMP,200") == arrivals


def test_clearing_the_rules_leaves_the_queries(net):
    put(net, HEAD + HOT)
    net.api.delete(f"/stats/flowentry/clear/{DPID}")
    assert send(net, "TEMP,90") == {SINK: ["TEMP,90"]}
    assert len(net.api.get(f"/stats/flow/{DPID}")[str(DPID)]) >= 3
    net.api.delete("/queries/main")
    assert send(net, "TEMP,90") == {BROKER: ["TEMP,90"]}
    assert "query" not in net.testbed.switch.ofctl("dump-flows", BRIDGE)


def test_observing_counts_and_changes_nothing(net, tmp_path):
    (file := tmp_path / "draft.sql").write_text(f"{HEAD}DROP FROM TEMP WHERE celsius > 95;{HOT}")
    assert evs(net, "apply", "--observe", file) == "draft.observed: 2 statements observed\n"
    events = ["TEMP,20", "TEMP,90", "TEMP,91", "TEMP,99"]
    assert send(net, *events) == {BROKER: events}
    status = json.loads(evs(net, "show", "--json", "draft.observed"))
    assert [each["results"] for each in status["statements"]] == [1, 2]
    assert "draft.observed" in evs(net, "list")
    evs(net, "delete", "draft.observed")
    assert evs(net, "list") == ""


def test_watch(net):
    put(net, HEAD + HOT)
    command = *EVS, "query", "watch", "main", "hot", "--count=2", "--url", net.controller.url
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with process.running(*net.testbed.netns.prefix, *command, **pipes) as watcher:
        assert watcher.stderr.readline() == "watching hot\n"
        send(net, "TEMP,90,é", "TEMP,20", "TEMP,91,\x1b[2J")
        assert watcher.stdout.read() == "EVNT,TEMP,90,é\nEVNT,TEMP,91,\\x1b[2J\n"


@pytest.mark.parametrize(
    ("prefix", "source", "stream"),
    [("10.1.1.", "10.1.1.99", SINK.ip), ("fd00::", "[fd00::99]", "[fd00::1]")],
)
def test_a_virtual_source_needs_no_host(net, prefix, source, stream):
    if ":" in prefix:
        for role in SINK, SOURCE:
            interface = net.testbed.hosts[role].interface
            net.testbed.namespaces[role].set_ipv6(interface, True)
            net.ip(role, f"address replace {prefix}{role.number}/64 dev {interface} nodad")
    put(
        net,
        f"""CREATE SOURCE TEMP (celsius FLOAT) FORMAT EVNT AT '{source}:{EVENT_PORT}' VIRTUAL;
        CREATE STREAM hot AT '{stream}:9878';
        INSERT INTO hot SELECT celsius FROM TEMP WHERE celsius >= 80;""",
    )
    with listening(net) as hot:
        assert send(net, "TEMP,20", "TEMP,90", to=f"{prefix}99") == {}
        assert received(hot) == {"celsius": 90}


def test_streams_on_the_senders_and_the_sources_own_hosts(net):
    put(
        net,
        f"""{HEAD} CREATE STREAM back AT '{SOURCE.ip}:9878';
        CREATE STREAM beside AT '{BROKER.ip}:9878';
        INSERT INTO back, beside SELECT sensor FROM TEMP;""",
    )
    with ExitStack() as stack:
        listeners = [stack.enter_context(listening(net, role)) for role in (SOURCE, BROKER)]
        send(net, "TEMP,1,a")
        assert [received(each) for each in listeners] == [{"sensor": "a"}] * 2


def test_a_result_over_the_mtu_arrives_in_fragments(net):
    put(net, HEAD + "INSERT INTO stats SELECT sensor AS a, sensor AS b, sensor AS c FROM TEMP")
    with listening(net) as stats:
        send(net, "TEMP,1," + "x" * 1301)
        assert received(stats) == dict.fromkeys("abc", "x" * 1301)


def test_a_redirect_waits_for_its_host(net):
    late = "10.1.1.77"
    reply = net.api.send("PUT", "/queries/main", content=HEAD.replace(SINK.ip, late) + HOT)
    assert reply.status_code == 202
    assert f"cannot resolve {late}" in reply.json()["warnings"][0]
    assert send(net, "TEMP,90") == {BROKER: ["TEMP,90"]}
    assert net.api.get("/queries/main")["streams"][0]["unresolved"] == 1

    net.ip(SINK, f"address add {late}/24 dev {net.testbed.hosts[SINK].interface}")
    process.wait_for(lambda: send(net, "TEMP,90") == {SINK: ["TEMP,90"]}, "the host to be found")
