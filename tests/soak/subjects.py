"""What judges the traffic, and the ways in which it changes.

Each subject's `changes` yields for ever what the next version does, with the requests that make
it so. verdicts.c has the meaning of each kind."""

import itertools
from typing import NamedTuple

from tests.soak import rest
from tests.soak.board import N_KEYS, Kind
from tests.soak.ports import HOST

COLLECTOR = "10.1.1.3"
RESULTS_PORT = 6000
BACK = {"type": "OUTPUT", "port": "IN_PORT"}


class Change(NamedTuple):
    requests: list
    kind: Kind = Kind.PASS
    operand: int = 0
    length: int = 0
    stamp: int = 0
    keeps_state: bool = False


def gate(kind, value):
    return {"type": kind, "value": value}


def set_dscp(stamp):
    return {"type": "SET_FIELD", "field": "ip_dscp", "value": stamp}


def _stamps():
    return itertools.cycle(range(1, 64))


def _sometimes_again(rng, choose):
    """Yields a stamp, a choice or None for none at all, and whether that is the last one again."""
    last = None
    for stamp in _stamps():
        choice = rng.choice([last, last, choose(), choose(), None]) if last else choose()
        yield stamp, choice, choice == last
        last = choice


def _delete(port):
    return rest.flow(port, command="delete_strict")


def _word_list(rng):
    """Returns a bitmap of the words that a new pattern set holds, and its patterns."""
    words = rng.getrandbits(63)
    lines = [f"<w{word}>" for word in range(63) if words >> word & 1]
    return words, lines + [f"<{rng.getrandbits(64):x}>" for _ in range(rng.choice([1, 50, 1000]))]


def comparisons(rng, port):
    gates = {Kind.AT_LEAST: "SET_MIN", Kind.AT_MOST: "SET_MAX", Kind.COMPARE: "ATTR_CMP"}
    for stamp in _stamps():
        kind = rng.choice(list(gates))
        operand = rng.randrange(3 if kind is Kind.COMPARE else 1000)
        rule = rest.flow(port, [gate(gates[kind], operand), set_dscp(stamp), BACK])
        yield Change([rest.flows(rule)], kind, operand, stamp=stamp)
        if rng.random() < 0.2:
            yield Change([rest.flows(_delete(port))])


def fields(rng, port):
    removal = []
    for stamp in _stamps():
        if rng.random() < 0.5:
            kind, operand = Kind.MARK_TYPE, rng.randrange(N_KEYS)
            rule = rest.flow(port, [set_dscp(stamp), BACK], e_type=f"T{operand}")
        else:
            kind, operand = Kind.DROP_VALUE, rng.randrange(1000)
            rule = rest.flow(port, [gate("SET_MAX", -1), BACK], e_attr1=operand)
        yield Change([rest.flows(*removal, rule)], kind, operand, stamp=stamp)
        removal = [rule | {"command": "delete_strict", "actions": []}]


def moving_maximum(rng, port):
    for stamp, start, again in _sometimes_again(rng, lambda: rng.randrange(1, 1000)):
        if not start:
            yield Change([rest.flows(_delete(port))])
            continue
        actions = [gate("SET_MOV_MAX", start), set_dscp(stamp), BACK]
        rule = rest.flow(port, actions, command="modify_strict" if again else "add")
        yield Change([rest.flows(rule)], Kind.MOVING_MAX, start, 0, stamp, again)


def window(rng, port):
    def choose():
        return rng.randrange(1000), rng.randint(1, 20)

    for stamp, choice, again in _sometimes_again(rng, choose):
        if not choice:
            yield Change([rest.flows(_delete(port))])
            continue
        start, length = choice
        gates = gate("SET_WIN", length), gate("SET_WIN_MAX", start)
        rule = rest.flow(port, [set_dscp(stamp), BACK, *gates, BACK])
        yield Change([rest.flows(rule)], Kind.WINDOW, start, length, stamp, again)


def shared_thresholds(rng, port):
    """Both lanes have the same types here. All values are equal, so each has to pass."""
    for stamp in _stamps():
        actions = [gate("SET_MOV_MAX", rng.randrange(1000)), set_dscp(stamp), BACK]
        yield Change([rest.flows(rest.flow(port, actions))], stamp=stamp)


def payloads(rng, port, **match):
    removal = []
    for number, stamp in enumerate(_stamps()):
        name, (words, lines) = f"words{port}.{number}", _word_list(rng)
        kind, action = rng.choice([(Kind.HIT, "VPATCH"), (Kind.MISS, "VPATCH_MISS")])
        rule = rest.flow(port, [gate(action, name), set_dscp(stamp), BACK], **match)
        requests = [rest.patterns(name, lines), rest.flows(rule), *removal]
        yield Change(requests, kind, words, stamp=stamp)
        for _ in range(rng.randrange(3)):
            words, lines = _word_list(rng)
            yield Change([rest.patterns(name, lines)], kind, words, stamp=stamp)
        removal = [rest.patterns(name, None)]


def tcp_payloads(rng, port):
    return payloads(rng, port, nw_proto=6)


def _file(port, source, *statements):
    declaration = f"CREATE SOURCE s {source} AT '{COLLECTOR}:{port}'"
    return rest.query(f"port{port}", "".join(f"{each};\n" for each in (declaration, *statements)))


def native_query(rng, port):
    for stamp in _stamps():
        limit = rng.randrange(1000)
        statements = f"DROP FROM s WHERE x > {limit} OR x IS NULL", f"UPDATE s SET dscp = {stamp}"
        request = _file(port, "(x INT) FORMAT EVNT TYPES ALL", *statements)
        yield Change([request], Kind.AT_MOST, limit, stamp=stamp)
        if rng.random() < 0.4:
            yield Change([rest.query(f"port{port}", None)])


def statsd_query(rng, port):
    while True:
        limit = rng.randrange(1000)
        request = _file(port, "FORMAT STATSD", f"DROP FROM s WHERE value < {limit}")
        yield Change([request], Kind.AT_LEAST, limit)


def influx_query(rng, port):
    band = None
    for stamp in _stamps():
        last, band = band, rng.choice([band or 1, rng.randrange(500)])
        drop = f"DROP FROM s QUALIFY NOT changed(x, {band}) OVER (PARTITION BY k)"
        request = _file(port, "(k TEXT, x INT) FORMAT INFLUX", drop, f"UPDATE s SET dscp = {stamp}")
        yield Change([request], Kind.CHANGED, band, 0, stamp, band == last)


def json_query(rng, port):
    addend = None
    while True:
        last, addend = addend, rng.choice([addend or 1, rng.randrange(1000)])
        request = _file(
            port,
            "(k INT, x INT PATH 'v.x', id TEXT) FORMAT JSON",
            f"CREATE STREAM sums AT '{HOST}:{port}' FORMAT CSV",
            f"DROP FROM s WHERE x > {rng.randrange(1000, 10**6)}",
            f"INSERT INTO sums SELECT id, sum(x) OVER (PARTITION BY k) * 1000 + {addend} AS total "
            "FROM s CONSUME",
        )
        yield Change([request], Kind.RUNNING_SUM, addend, keeps_state=addend == last)


def csv_query(rng, port):
    source = "(k TEXT, word TEXT) FORMAT CSV"
    first = [_file(port, source, "DROP FROM s WHERE word MATCHES 'noise'")]
    while True:
        words, lines = _word_list(rng)
        yield Change([rest.patterns("noise", lines), *first], Kind.MISS, words)
        first = []


def windows(rng, port):
    """Both lanes add to the same keys here. The results go to the host, which adds them up."""
    into = "INSERT INTO results SELECT"
    sums = "count(*) AS n, sum(x) AS total"
    while True:
        request = _file(
            port,
            "(x INT, y INT) FORMAT EVNT TYPES ALL",
            f"CREATE STREAM results AT '{HOST}:{RESULTS_PORT}' "
            f"WITH (coalesce = {rng.choice([5, 50])} MILLISECONDS)",
            f"{into} 'time' AS part, {sums} FROM s "
            f"GROUP BY y % 8, TUMBLE({rng.choice([100, 250])} MILLISECONDS) CONSUME",
            f"{into} 'count' AS part, {sums} FROM s "
            f"GROUP BY y % 8, TUMBLE({rng.choice([500, 2000])} EVENTS)",
            f"{into} 'zero' AS part, 1 AS n, x AS total FROM s WHERE x = 0",
            f"{into} 'unchecked' AS part, approx_count_distinct(x) AS n, "
            "approx_percentile(x, 0.5) AS total FROM s GROUP BY HOP(1 SECOND, 250 MILLISECONDS)",
        )
        yield Change([request], Kind.CONSUME)


class Subject(NamedTuple):
    changes: object
    template: str = "EVNT,T%k,%x,%y,%i,<w%w>"
    per_datagram: int = 1  # With more, its file is never deleted, so that its counters last.
    rising: bool = False
    sparse: bool = False
    tcp: bool = False
    fragments: bool = False


SUBJECTS = [
    Subject(comparisons, sparse=True),
    Subject(fields, sparse=True),
    Subject(moving_maximum, rising=True),
    Subject(window),
    Subject(shared_thresholds, "EVNT,S%w,1000,,%i"),
    Subject(payloads),
    Subject(tcp_payloads, tcp=True),
    Subject(native_query, sparse=True),
    Subject(statsd_query, "m.%k:%x|g|#id:%i", 4),
    Subject(influx_query, 's,k=T%k x=%xi,id="%i"', 4),
    Subject(json_query, '{"k":%k,"v":{"x":%x},"id":"%i"}', 2, fragments=True),
    Subject(csv_query, "T%k,<w%w>,%i", 4),
    Subject(windows),
]


def bystanders(rng):
    """Yields requests that add and delete what no event meets, under names that never recur."""
    for number in itertools.count():
        name, port = f"idle{number}", 10_000 + number % 50_000
        gates = gate("SET_MOV_MAX", number), gate("VPATCH", name)
        size = rng.choice([1, 20, 200])
        rules = [rest.flow(port, [*gates, BACK], e_type=f"{name}.{i}") for i in range(size)]
        yield rest.patterns(name, _word_list(rng)[1])
        yield rest.flows(*rules, rest.flow(port, e_attr2=number + 0.5) | {"idle_timeout": 1})
        drop = f"DROP FROM s WHERE payload MATCHES '{name}' QUALIFY duplicate(1 SECOND) OVER ()"
        yield _file(port, "FORMAT RAW", drop)
        yield rest.flows(rest.flow(port, command="delete"))
        yield rest.query(f"port{port}", None)
        yield rest.patterns(name, None)
