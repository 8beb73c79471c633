"""The limits on requests and rules."""

import json

import pytest

from evs_tools import process
from ryu_app.errors import Conflict
from ryu_app.rules.compiler import compile_flows
from ryu_app.state.entries import Plan
from tests.controller.rig import DPID, UDP, rule
from tests.limits.table import check, refusal

RULE = json.dumps(rule())
GATE = {"type": "SET_MIN", "value": 1}


def numbered(count, **more):
    return [rule({"metadata": n}, **more) for n in range(count)]


@refusal("A path with its query")
def path(lab, n):
    lab.api.get("/health", pad="x" * (n - len("/healthpad=")))


@refusal("A body of `/stats/flowentry`, or a file for `evs rules`", slow="taken")
def batch_body(lab, n):
    lab.flows(RULE.ljust(n))


@refusal("A body of `/stats/flowentry`, or a file for `evs rules`", slow="taken", valid=False)
def rules_file(lab, n):
    lab.evs("rules", "add", lab.file(RULE, n))


@refusal("Any other JSON body")
def body_of_unknown_length(lab, n):
    lab.api.call("POST", f"/stats/flow/{DPID}", content=iter([b"{}", b" " * (n - 2)]))


@refusal("A body that is not [plain JSON](rest.md#bodies)", slow="taken")
def lenient_body(lab, n):
    lab.flows(f"# One rule\n{RULE}".ljust(n))


@refusal("Commas and opening brackets in a body", slow="taken", valid=False)
def items(lab, n):
    lab.flows("[[" + "0," * (n - 2) + "0]]")


@refusal("Nesting of a body", valid=False)
def nesting(lab, n):
    lab.flows("[" * n + "]" * n)


@refusal("A number, in a body or a query")
def digits_in_a_string(lab, n):
    lab.flows(rule(priority="0" * n))


@refusal("A number, in a body or a query")
def digits_in_a_query(lab, n):
    lab.query("DROP FROM s WHERE x = " + "7".zfill(n))


@refusal("An event type")
def event_type(lab, n):
    lab.flows(rule(UDP | {"e_type": "T" * n}))


@refusal("An event type")
def event_type_in_a_flow(lab, n):
    lab.rig.switch.ofctl("add-flow", "br0", f"udp,e_type={'T' * n},actions=drop")


@refusal("A rule or a group, encoded")
def encoded_rule(lab, n):
    lab.flows(rule({}, [{"type": "SET_QUEUE", "queue_id": 1}] * ((n - 56) // 8)))


@refusal("Rules in a batch", slow="taken")
def batch(lab, n):
    lab.flows(numbered(n))


@refusal("Adds and modifies of one rule in a batch")
def versions(lab, n):
    lab.flows([rule(cookie=number) for number in range(n)])


@check("Stored rules of a switch")
def stored_rules(lab, n):
    """A real controller would need 4 GB for them."""
    _, mods = compile_flows(numbered(2), 0)
    entries = dict.fromkeys(range(n - 1), mods[0])
    assert len(Plan(entries, mods[:1], 0).changes) == 1
    with pytest.raises(Conflict, match=f"at most {n:,}"):
        Plan(entries, mods, 0)


def _loose_deletes(lab, n_rules, n_deletes, match):
    """None of them deletes anything, since no rule has its cookie."""
    lab.flows(numbered(n_rules - lab.api.get("/switches")[0]["rules"]))
    deletes = [rule(match, cookie=1, cookie_mask=1)] * n_deletes
    with lab.refusing("use delete_strict"):
        lab.flows([*deletes, deletes[0]], "delete")
    lab.flows(deletes, "delete")


@check("Loose deletes and modifies in a batch, times the stored rules", slow="all")
def searches(lab, n):
    _loose_deletes(lab, 20_000, n // 20_000, {"metadata": 7})


@check("Rules that a batch's loose deletes and modifies may select, in all", slow="all")
def selections(lab, n):
    _loose_deletes(lab, 1000, n // 1000, {})


@check("Gates in a switch", slow="all")
def gates(lab, n):
    switch, actions = lab.rig.switch, ",".join(["set_min:1"] * 1024)
    flows = (f"metadata={number},actions={actions}\n" for number in range(n // 1024))
    switch.ofctl("-OOpenFlow13", "add-flows", "br0", "-", input="".join(flows))
    with lab.refusing("full"):
        lab.flows(rule({"in_port": 2}, [GATE]))
    switch.ofctl("del-flows", "br0")
    process.wait_for(lambda: "gates: 0" in switch.appctl("evs/memory"), "the gates to go", 120)


@check("Event rules of a switch in `/metrics`")
def metrics(lab, n):
    lab.flows(numbered(n + 1, actions=[GATE]))
    assert lab.api.send("GET", "/metrics").text.count("\nevs_rule_packets_total{") == n
