"""The REST API on an unpatched switch."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from evs_tools.client import Rejected
from tests.controller.rig import DEFAULT, DPID, UDP, out, rule, udp_rule

NO_SUCH_GROUP = {"type": "GROUP", "group_id": 77}


def test_add_list_and_delete(stock):
    stock.add(udp_rule(9, [out(2)], cookie=7))
    assert stock.dump() == ["cookie=0x7, priority=5,udp,tp_dst=9 actions=output:2", DEFAULT]
    (flow,) = stock.stats()
    assert (flow["match"], flow["actions"]) == (UDP | {"tp_dst": 9}, ["OUTPUT:2"])
    stock.add({"dpid": DPID, "match": UDP}, "delete")
    assert stock.dump() == [DEFAULT]
    assert stock.rules() == []


def test_a_body_as_curl_sends_it(stock):
    text = f'{{"dpid": {DPID:#x}, "priority": 5, "match": {{"dl_type": 0x0806,}},}}'
    form = {"content-type": "application/x-www-form-urlencoded"}
    reply = stock.api.send("POST", "/stats/flowentry/add", content=text, headers=form)
    assert (reply.status_code, reply.content) == (200, b"")
    assert "priority=5,arp actions=drop" in stock.dump()


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (rule(UDP | {"e_type": "TEMP"}), "the switch is unpatched"),
        (rule(UDP, [{"type": "SET_MAX", "value": 1}]), "the switch is unpatched"),
        (rule(UDP, [NO_SUCH_GROUP]), "no such group; add the group first (OFPBAC_BAD_OUT_GROUP)"),
        (rule({}, [{"type": "GOTO_TABLE", "table_id": 0}]), "must name a later table"),
        (rule(UDP | {"tp_dts": 9}), 'did you mean "tp_dst"?'),
        # The switch finds the first fault as the rule arrives, and the second only on commit.
        ([udp_rule(1), udp_rule(2, table_id=254), udp_rule(3)], "rule [1]: the switch refused"),
        ([udp_rule(1), udp_rule(2), udp_rule(3, [NO_SUCH_GROUP])], "rule [2]: the switch refused"),
    ],
)
def test_a_refusal_gives_its_reason_and_changes_nothing(stock, body, message):
    with pytest.raises(Rejected) as caught:
        stock.add(body)
    assert caught.value.status == 400
    assert message in caught.value.message
    assert (stock.dump(), stock.rules()) == ([DEFAULT], [])


def test_a_batch_in_which_every_rule_fails_is_answered(stock):
    with pytest.raises(Rejected, match=r"rule \[0\]"):
        stock.add([udp_rule(port, table_id=254) for port in range(20_000)])
    assert stock.dump() == [DEFAULT]


def test_a_batch_can_mix_commands(stock):
    stock.add([udp_rule(1), udp_rule(2)])
    stock.add([udp_rule(1, command="delete"), udp_rule(2, [out(1)], command="modify"), udp_rule(3)])
    assert stock.dump() == [
        DEFAULT,
        "priority=5,udp,tp_dst=2 actions=output:1",
        "priority=5,udp,tp_dst=3 actions=drop",
    ]


def test_many_loose_deletes_in_a_batch(stock):
    stock.add([udp_rule(port) for port in range(20_000)])
    with pytest.raises(Rejected, match="use delete_strict"):
        stock.add([udp_rule(port) for port in range(20_000)], "delete")
    stock.add([udp_rule(port) for port in range(100)], "delete")
    stock.add([udp_rule(port) for port in range(101, 20_000)], "delete_strict")
    assert stock.dump() == [DEFAULT, "priority=5,udp,tp_dst=100 actions=drop"]
    assert len(stock.rules()) == 1


def test_flows_and_groups_with_open_vswitchs_own_actions_are_listed(stock):
    actions = "resubmit:3,ct(commit),learn(table=1,in_port),clone(output:1),load:1->reg0[0..3]"
    stock.switch.ofctl("add-flow", "br0", f"priority=9,ip,ct_state=+trk,reg3=1,actions={actions}")
    stock.switch.ofctl("-OOpenFlow13", "add-group", "br0", "group_id=1,type=all,bucket=resubmit:3")
    (flow,) = stock.stats()
    (group,) = stock.api.get(f"/stats/groupdesc/{DPID}")[str(DPID)]
    assert (len(flow["actions"]), flow["match"]["reg3"]) == (5, 1)
    resubmit = "EXPERIMENTER: {experimenter:8992, data:AA4AA/8AAAA=}"
    assert flow["actions"][0] == group["buckets"][0]["actions"][0] == resubmit


def test_concurrent_requests_all_land(stock):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda port: stock.add(udp_rule(port)), range(200)))
    assert len(stock.rules()) == len(stock.stats()) == 200


def test_the_default_flow_gives_way_and_comes_back(stock):
    stock.add(rule(priority=0))
    assert stock.dump() == ["priority=0 actions=drop"]
    stock.add(rule(priority=0), "delete_strict")
    assert stock.dump() == [DEFAULT]


@pytest.mark.parametrize(
    ("method", "path", "status", "message"),
    [
        ("GET", "/stats/flow/5", 404, f"no switch 5; connected: {DPID}"),
        ("GET", "/stats/flow/br0", 400, 'dpid: "br0" is not an integer'),
        ("POST", "/stats/flowentry/remove", 404, 'unknown command "remove"'),
        ("GET", f"/stats/queue/{DPID}/44", 400, "there is no such port"),
        ("GET", "/stats/flowentry/add", 405, "Method Not Allowed"),
        ("DELETE", f"/switches/{DPID}", 409, "disconnect it first"),
        ("DELETE", f"/switches/{DPID}/rules/abc", 404, 'no rule "abc"'),
    ],
)
def test_errors_in_paths(stock, method, path, status, message):
    reply = stock.api.send(method, path)
    assert reply.status_code == status
    assert message in reply.json()["error"]


def test_a_slave_is_told_why_it_cannot_write(stock):
    stock.api.post("/stats/role", {"dpid": DPID, "role": "SLAVE"})
    try:
        for body in (udp_rule(1), [udp_rule(1), udp_rule(2)]):
            with pytest.raises(Rejected, match="SLAVE role"):
                stock.add(body)
    finally:
        stock.api.post("/stats/role", {"dpid": DPID, "role": "EQUAL"})


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_the_limit_is_refused(stock, chunked):
    data = b" " * (2**20 + 1)
    reply = stock.api.send("POST", "/stats/role", content=iter([data]) if chunked else data)
    assert (reply.status_code, reply.json()) == (
        413,
        {"error": "the body is over the limit of 1 MiB"},
    )


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://page.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "page.example:8080"},
        {"Host": "127.0.0.1.page.example"},
    ],
)
def test_a_web_page_cannot_change_rules(stock, headers):
    reply = stock.api.send("POST", "/stats/flowentry/add", json=udp_rule(1), headers=headers)
    assert reply.status_code == 403
    assert stock.dump() == [DEFAULT]
