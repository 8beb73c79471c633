"""kill -9 of the controller or the switch, in the middle of writes."""

import itertools
import random
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing

import pytest

from evs_tools import process
from evs_tools.client import Rejected, Unreachable
from ryu_app.rules.compiler import compile_flows
from ryu_app.state import entries
from ryu_app.state.store import Store
from tests.controller.rig import DEFAULT, DPID, UDP, rule, udp_rule

SIZE = 150


class Writer(threading.Thread):
    """Writes until that fails. Each batch adds a generation of rules, and deletes an old one."""

    def __init__(self, rig, numbers, live):
        super().__init__()
        self.rig, self.numbers = rig, numbers
        self.acknowledged = self.attempted = live
        self.count = 0

    def run(self):
        for number in self.numbers:
            live = self.acknowledged
            match = UDP | {"e_type": f"G{number}"}
            gate = [{"type": "SET_MOV_MAX", "value": number}]
            batch = [rule(match | {"tp_dst": port}, gate, cookie=number) for port in range(SIZE)]
            if len(live) > 2:
                batch.insert(SIZE // 2, rule(UDP | {"e_type": f"G{min(live)}"}, command="delete"))
                live = live - {min(live)}
            self.attempted = live | {number}
            try:
                self.rig.add(batch)
            except (Rejected, Unreachable) as error:
                self.error = error
                return
            self.acknowledged = self.attempted
            self.count += 1


def is_staged(rig):
    with closing(sqlite3.connect(rig.controller.state / "rules.db")) as db:
        return db.execute("SELECT count(*) FROM staged").fetchone()[0] > 0


@pytest.mark.parametrize(
    ("seed", "rounds"), [(0, 6), *(pytest.param(n, 50, marks=pytest.mark.slow) for n in (1, 2))]
)
def test_no_acknowledged_rule_is_lost_and_no_batch_is_split(patched, seed, rounds):
    rng, numbers, live, tally = random.Random(seed), itertools.count(1), frozenset(), Counter()
    for _ in range(rounds):
        writer = Writer(patched, numbers, live)
        writer.start()
        process.wait_for(lambda writer=writer: writer.count, "a first batch")
        time.sleep(rng.uniform(0, 0.03))
        victims = rng.choice([["controller"], ["switch"], ["controller", "switch"]])
        for victim in victims:
            getattr(patched, victim).stop(kill=True)
        writer.join()
        assert getattr(writer.error, "status", 503) in (404, 503)
        tally["cut short after being stored"] += is_staged(patched)
        for victim in victims:
            getattr(patched, victim).start()
        patched.controller.wait_for_switch(DPID)

        on_switch = Counter(flow["cookie"] for flow in patched.stats())
        live = frozenset(on_switch)
        assert live in (writer.acknowledged, writer.attempted)
        assert set(on_switch.values()) == {SIZE}
        assert Counter(each["rule"]["cookie"] for each in patched.rules()) == on_switch
        tally[" and ".join(victims) + " killed"] += 1
        tally["batches acknowledged"] += writer.count
    print(dict(tally))


@pytest.mark.parametrize("refused", [False, True])
def test_a_stored_batch_that_was_never_sent_is_finished_or_undone(stock, refused):
    stock.add(udp_rule(1))
    stock.controller.stop(kill=True)
    last = udp_rule(3, [{"type": "GROUP", "group_id": 9}] if refused else [])
    _, mods = compile_flows([udp_rule(1, command="delete"), udp_rule(2), last], 0)
    with closing(Store(stock.controller.state)) as store:
        store.stage(DPID, entries.Plan(store.entries(DPID), mods, time.time()).changes)
    stock.start_controller()
    ports = [1] if refused else [2, 3]
    assert stock.dump() == [DEFAULT, *(f"priority=5,udp,tp_dst={p} actions=drop" for p in ports)]
    assert [each["rule"]["match"]["tp_dst"] for each in stock.rules()] == ports
