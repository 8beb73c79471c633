"""Starting the controller: listeners, the token, TLS, the store's schema and users' apps."""

import sqlite3

import pytest

from evs_tools import process
from evs_tools.client import Client, Rejected, Unreachable
from evs_tools.controller import Controller, point_at
from evs_tools.netns import Namespace
from ryu_app.errors import StartupError
from ryu_app.state.store import Store
from tests.controller.rig import DPID, EVS, UDP, dummy_switch, evs, make_rig, out, rule, udp_rule

TOKEN = "0123456789abcdef0123"
APP = """
from os_ken.base import app_manager
from os_ken.controller import handler, ofp_event

class Mine(app_manager.OSKenApp):
    @handler.set_ev_cls(ofp_event.EventOFPSwitchFeatures, handler.CONFIG_DISPATCHER)
    def features(self, event):
        datapath = event.msg.datapath
        parser = datapath.ofproto_parser
        datapath.send_msg(parser.OFPFlowMod(datapath, priority=9, match=parser.OFPMatch(in_port=3)))

    @handler.set_ev_cls(ofp_event.EventOFPPacketIn, handler.MAIN_DISPATCHER)
    def packet_in(self, event):
        datapath = event.msg.datapath
        datapath.send_msg(datapath.ofproto_parser.OFPFlowStatsRequest(datapath))

    @handler.set_ev_cls(ofp_event.EventOFPFlowStatsReply, handler.MAIN_DISPATCHER)
    def flows(self, event):
        self.logger.info("my app sees %d flows", len(event.msg.body))

    @handler.set_ev_cls(ofp_event.EventOFPStateChange, handler.DEAD_DISPATCHER)
    def gone(self, event):
        self.logger.info("my app misses %d", event.datapath.id)
"""


def certificate(directory, name):
    key, cert = directory / f"{name}.key", directory / f"{name}.pem"
    process.run(
        *("openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-keyout", key, "-out", cert),
        *("-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"),
    )
    return key, cert


def test_by_default_both_listeners_are_on_loopback(tmp_path):
    with Namespace() as netns:
        command = (*netns.prefix, *EVS, "controller", "--state", tmp_path)
        with process.running(*command) as child:
            process.wait_for(lambda: netns.run("ss", "-Hltn").count("\n") == 2, "two listeners")
            listeners = {line.split()[3] for line in netns.run("ss", "-Hltn").splitlines()}
            with Client("http://127.0.0.1:8080", netns=netns) as api:
                assert api.get("/stats/switches") == []
                assert api.send("GET", "/health?strict=true").status_code == 503
        assert listeners == {"127.0.0.1:8080", "127.0.0.1:6653"}
        assert child.returncode == 0

        with pytest.raises(process.CommandError, match="needs a token"):
            process.run(*command, "--listen", "0.0.0.0:8080")


def test_the_token_and_tls_on_both_listeners(stock_build, tmp_path):
    key, cert = certificate(tmp_path, "controller")
    switch_key, switch_cert = certificate(tmp_path, "switch")
    (tmp_path / "token").write_text(TOKEN + "\r\n")
    options = ["--token-file", tmp_path / "token", "--tls-cert", cert, "--tls-key", key]
    options += ["--openflow-cert", cert, "--openflow-key", key, "--openflow-ca", switch_cert]
    with dummy_switch(stock_build) as switch, Controller(*options, token=TOKEN, ca=cert) as ours:
        assert (ours.url[:6], ours.target[:4]) == ("https:", "ssl:")
        for token in (None, TOKEN + "x"):
            with Client(ours.url, token, cert) as api, pytest.raises(Rejected, match="token"):
                api.get("/stats/switches")
        with Client(ours.url, TOKEN) as api, pytest.raises(Unreachable, match="CERTIFICATE"):
            api.get("/stats/switches")

        switch.vsctl("set-ssl", *certificate(tmp_path, "stranger"), cert)
        point_at(switch, "br0", ours.target)
        process.wait_for(lambda: switch.log().count("connecting...") > 1, "a second attempt")
        assert ours.api.get("/switches") == []

        switch.vsctl("set-ssl", switch_key, switch_cert, cert)
        ours.attach(switch)
        ours.api.post("/stats/flowentry/add", [udp_rule(port) for port in range(2000)])
        assert len(ours.api.get(f"/stats/flow/{DPID}")[str(DPID)]) == 2001


def test_failures_to_start_name_the_cause(stock, tmp_path):
    free = ("--listen", "127.0.0.1:0", "--openflow", "127.0.0.1:0", "--state", tmp_path / "state")
    (tmp_path / "rules.db").write_text("not a database, " * 20)
    for options, message in [
        (("--state", stock.controller.state), "another controller is using"),
        (("--listen", stock.controller.url[7:]), "Address already in use; see --listen"),
        (("--state", tmp_path), "file is not a database"),
        (("--app", "no_such_app"), "cannot load the app no_such_app"),
    ]:
        with pytest.raises(process.CommandError, match=message):
            evs("controller", *free, *options)


def test_migrations_run_once_and_atomically(tmp_path):
    store = Store(tmp_path)
    scripts = ["CREATE TABLE sets (name TEXT);", "ALTER TABLE sets ADD size INTEGER;"]
    store.migrate("sets", scripts[:1])
    with pytest.raises(sqlite3.OperationalError):
        store.migrate("sets", [scripts[0], scripts[1] + " nonsense;"])
    store.migrate("sets", scripts)
    with store.transaction() as db:
        assert [row[1] for row in db.execute("PRAGMA table_info(sets)")] == ["name", "size"]
    with pytest.raises(StartupError, match="from a newer EVS"):
        store.migrate("sets", scripts[:1])
    store.close()


def test_a_users_app_runs_beside_ours(patched_build, tmp_path):
    (tmp_path / "mine.py").write_text(APP)
    with make_rig(patched_build, "--app", tmp_path / "mine.py") as rig:
        process.wait_for(lambda: "priority=9,in_port=3 actions=drop" in rig.dump(), "its flow")
        rig.add(rule(UDP | {"e_type": "TEMP", "e_attr1": 1}, [{"type": "SET_MIN", "value": 1}]))
        rig.add(rule({"in_port": 1}, [out("CONTROLLER")]))
        rig.switch.appctl("netdev-dummy/receive", "p1", "02" * 12 + "1234" + "00" * 50)
        process.wait_for(lambda: "my app sees 4 flows" in rig.controller.log(), "its statistics")
        rig.stop_switch()
        process.wait_for(lambda: f"my app misses {DPID}" in rig.controller.log(), "its farewell")
