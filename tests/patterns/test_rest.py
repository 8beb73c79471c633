"""Pattern sets and their actions, through the controller."""

import pytest

from evs_tools import process
from evs_tools.client import Rejected
from evs_tools.frames import tcp, udp
from tests.controller.rig import DPID, evs, make_rig, out, rule, shared

SETS = f"/switches/{DPID}/patterns"
RULES = b"""alert tcp any any -> any $WEB (msg:"<b>one</b>"; content:"needle"; sid:70;)
alert tcp any any -> any any (msg:"two"; pcre:"/a/"; sid:71;)
"""

_rig, rig = shared(make_rig, "patched_build")


def put(rig, data, name="s", **query):
    return rig.api.call("PUT", f"{SETS}/{name}", content=data, params=query)


def use(rig, kind="VPATCH"):
    rig.add(rule({"in_port": 1}, [{"type": kind, "value": "s"}, out(2)]))


def hits(rig, *packets):
    """Sends `packets`, of which the last must hit, and returns the count by signature."""
    before = rig.api.get(f"{SETS}/s/hits")["packets_hit"]
    rig.switch.appctl("netdev-dummy/receive", "p1", *(packet.hex() for packet in packets))
    process.wait_for(lambda: rig.api.get(f"{SETS}/s/hits")["packets_hit"] > before, "a hit")
    return {hit["name"]: hit["packets"] for hit in rig.api.get(f"{SETS}/s/hits")["hits"]}


def test_rules_are_imported_reported_and_counted(rig):
    report = put(rig, RULES, var="WEB=80")
    assert report == {
        "name": "s",
        "signatures": 1,
        "uncovered": [{"line": 2, "sid": 71, "reason": "it has no positive content"}],
        "notes": [],
    }
    assert rig.api.get(SETS) == [rig.api.get(f"{SETS}/s")] == [report]
    use(rig)
    assert hits(rig, udp(b"needle"), tcp(b"needle", 1, 1, 81), tcp(b"needle")) == {"<b>one</b>": 1}
    [recent] = rig.api.get(f"{SETS}/s/hits")["recent"]
    assert (recent["id"], recent["destination"]) == (70, "10.0.0.2:80")


@pytest.mark.parametrize("kind", ["VPATCH", "vpatch_miss", "VPATCH_MARK"])
def test_each_action_reaches_the_switch_and_protects_its_set(rig, kind):
    put(rig, b"needle")
    use(rig, kind)
    assert f"priority=5,in_port=1 actions={kind.lower()}:s,output:2" in rig.dump()
    with pytest.raises(Rejected, match="rules that use the pattern set s: 1"):
        rig.api.delete(f"{SETS}/s")


def test_a_query_protects_its_set(rig):
    put(rig, b"needle")
    put(rig, b"needle", "unused")
    text = "CREATE SOURCE a FORMAT RAW AT '10.0.0.2:80'; DROP FROM a WHERE payload matches 's'"
    rig.api.call("PUT", "/queries/noise", content=text)
    with pytest.raises(Rejected, match="queries that use the pattern set s: noise;") as error:
        rig.api.delete(f"{SETS}/s")
    assert error.value.status == 409
    assert rig.api.get(f"{SETS}/s/hits")["signatures"] == 1
    rig.api.delete(f"{SETS}/unused")
    rig.api.delete("/queries/noise")
    rig.api.delete(f"{SETS}/s")


def test_files_whose_line_ends_curl_has_dropped(rig):
    form = {"headers": {"Content-Type": "application/x-www-form-urlencoded"}}
    [note] = rig.api.call("PUT", f"{SETS}/s", content="onetwo", **form)["notes"]
    assert "curl -T" in note
    assert not rig.api.call("PUT", f"{SETS}/s", content="one\ntwo", **form)["notes"]

    text = "CREATE SOURCE a FORMAT RAW AT '10.0.0.2:80'; DROP FROM a WHERE payload = '--'"
    rig.api.call("PUT", "/queries/q", content=text, **form)
    with pytest.raises(Rejected, match="a comment hides the rest of it"):
        rig.api.call("PUT", "/queries/q", content=text.replace(";", "; -- Noise"), **form)


def test_a_mark_goes_on_to_the_next_table_and_not_to_normal(rig):
    put(rig, b"needle")
    goto = {"type": "GOTO_TABLE", "table_id": 1}
    mark = rule({"in_port": 1}, [{"type": "VPATCH_MARK", "value": "s"}, goto])
    rig.add([mark, rule({"pkt_mark": 1}, [out(2)], table_id=1)])
    assert "priority=5,in_port=1 actions=vpatch_mark:s,goto_table:1" in rig.dump()


def test_a_rule_needs_its_set(rig):
    with pytest.raises(Rejected, match="pattern set"):
        use(rig)
    assert not rig.rules()


def test_the_largest_set_is_live_when_it_is_acknowledged(rig):
    put(rig, b"old")
    use(rig)
    put(rig, b"\n".join(b"host-%d.example" % i for i in range(100_000)), nocase=True)
    assert hits(rig, udp(b"old"), udp(b"HOST-99999.example")) == {"host-99999.example": 1}


def test_sets_survive_restarts_and_are_sent_only_if_missing(rig):
    put(rig, b"needle")
    use(rig)
    assert hits(rig, udp(b"needle")) == {"needle": 1}
    rig.restart_controller()
    assert hits(rig, udp(b"needle")) == {"needle": 2}
    rig.stop_switch()
    assert rig.api.get(f"{SETS}/s")["signatures"] == 1
    with pytest.raises(Rejected, match="not connected"):
        put(rig, b"other")
    rig.start_switch()
    assert hits(rig, udp(b"other"), udp(b"needle")) == {"needle": 1}


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (b"", {}, "no usable pattern"),
        (b"a" * 1025, {}, "line 1"),
        (b"a", {"name": "a b"}, "not the name of a pattern set"),
        (b"a", {"nocaes": "1"}, "nocase"),
        (b"a", {"format": "yara"}, "format"),
        (b"a", {"var": "WEB"}, "NAME=PORTS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_upload_changes_nothing(rig, data, options, cause):
    report = put(rig, b"one\nneedle")
    use(rig)
    with pytest.raises(Rejected, match=cause):
        put(rig, data, **options)
    assert rig.api.get(SETS) == [report]
    assert hits(rig, udp(b"needle")) == {"needle": 1}


def test_an_unpatched_switch_is_named_as_the_cause(stock_build):
    with make_rig(stock_build) as rig, pytest.raises(Rejected, match="unpatched"):
        put(rig, b"needle")


def test_a_switch_that_is_forgotten_loses_its_sets(rig):
    put(rig, b"needle")
    rig.stop_switch()
    rig.api.delete(f"/switches/{DPID}")
    rig.start_switch()
    assert rig.api.get(SETS) == []


def test_the_commands(rig, tmp_path):
    file = tmp_path / "web.rules"
    file.write_bytes(RULES)
    line = "s: 1 signatures, 1 rules not covered\n"
    assert rig.evs("patterns", "load", "s", file, "--var", "WEB=80") == line
    assert rig.evs("patterns", "list") == line
    use(rig)
    hits(rig, tcp(b"needle"))
    assert rig.evs("patterns", "hits", "s").split() == ["1", "[70]", "<b>one</b>"]
    assert "tcp 10.0.0.1:1000 > 10.0.0.2:80 [70]" in rig.evs("patterns", "hits", "s", "--recent")
    rig.api.delete(f"/stats/flowentry/clear/{DPID}")
    rig.evs("patterns", "delete", "s")
    assert rig.evs_json("patterns", "list") == []

    evs("patterns", "compile", file, tmp_path / "image")
    request = '{"command": "object/put", "kind": "patterns", "name": "s"}'
    rig.switch.appctl("evs/control", "br0", request, tmp_path / "image")
    use(rig)
