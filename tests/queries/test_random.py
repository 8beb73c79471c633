"""Random queries on random streams, against SQLite and a model."""

import os
import random

import pytest

from tests.queries import generate, oracle
from tests.queries.generate import sql
from tests.queries.rig import frame

SEEDS = range(int(os.environ.get("EVS_TEST_SEEDS", "4")))
KEYS = [["s"], ["n"], ["x"], ["s", "b"], ["t", "n"], []]

pytestmark = pytest.mark.parametrize("seed", SEEDS)


def run(rig, rng, statements, big=False, n_events=400):
    """Runs each statement, with "{}" for a stream of its own. Returns the rows and the end."""
    head = [f"CREATE STREAM s{i} AT '10.1.1.1:{1000 + i}';" for i in range(len(statements))]
    text = ";\n".join(each.replace("{}", f"s{i}") for i, each in enumerate(statements))
    rig.start(text, head="\n".join([generate.SOURCE, *head]))
    rows, timed, now = [], [], 0
    for number in range(n_events):
        now += rng.choice([0.5, 1, 2, 7]) if rng.random() < 0.08 else 0
        event, row = generate.event(rng, number, big)
        rows.append(row | {"at": now, "text": event})
        timed.append((now, frame(event)))
    (rig.feed_batches if rng.random() < 0.75 else rig.feed)(timed)
    rig.advance(now + 3).end()
    return rows, now + 3


def ids(rig, stream):
    return [int(text.split(",")[1]) for text in rig.texts(stream)]


def approximately(rows):
    def near(value):
        return pytest.approx(value, rel=1e-12, abs=1e-12) if isinstance(value, float) else value

    return [tuple(map(near, row)) for row in rows]


def in_order(rows, n_keys):
    return sorted(rows, key=lambda row: [(each is None, each or 0) for each in row[:n_keys]])


def partition(key):
    return f"PARTITION BY {', '.join(key)}" if key else ""


def test_predicates(rig, seed):
    rng = random.Random(seed)
    wheres = [generate.predicate(rng, rng.randrange(4)) for _ in range(150)]
    wheres += [generate.subscription(rng) for _ in range(150)]
    drop = sql("{} AND {}", generate.predicate(rng, 1), sql("id % 3 = 0"))
    consuming = set(rng.sample(range(150, 300), 30))
    statements = [
        f"INSERT INTO {{}} SELECT * FROM E WHERE {where.ours} {'CONSUME' * (i in consuming)}"
        for i, where in enumerate(wheres)
    ]
    rows, _ = run(rig, rng, [*statements, f"DROP FROM E WHERE {drop.ours}"], big=True)

    db = oracle.database(rows)
    db.execute(f"DELETE FROM E WHERE {drop.sqlite}")
    staying = {number for (number,) in db.execute("SELECT id FROM E")}
    for i, where in enumerate(wheres):
        selected = [number for (number,) in db.execute(f"SELECT id FROM E WHERE {where.sqlite}")]
        assert rig.texts(f"s{i}") == [rows[number]["text"] for number in selected], where.ours
        staying -= set(selected) if i in consuming else set()
    assert ids(rig, None) == sorted(staying)
    assert len(rig.out) > 150


def test_expressions(rig, seed):
    rng = random.Random(seed)
    values = [rng.choice([generate.number, generate.predicate])(rng, 3) for _ in range(40)]
    selects = [f"INSERT INTO {{}} SELECT {value.ours} AS v FROM E" for value in values]
    rows, _ = run(rig, rng, selects, big=True, n_events=200)
    db = oracle.database(rows)
    for i, value in enumerate(values):
        expected = db.execute(f"SELECT {value.sqlite} FROM E").fetchall()
        got = [(int(v) if isinstance(v, bool) else v,) for (v,) in rig.rows("v", stream=f"s{i}")]
        assert got == approximately(expected), value.ours


def test_time_windows(rig, seed):
    rng = random.Random(seed)
    queries = []
    for _ in range(30):
        hop, key = rng.choice([1, 2, 5]), rng.choice(KEYS)
        size = hop * rng.choice([1, 1, 2, 3])
        calls = [generate.aggregate(rng) for _ in range(rng.randrange(1, 5))]
        outputs = sql(", ".join([*key, *(f"{{}} AS v{i}" for i in range(len(calls)))]), *calls)
        having = rng.choice(["TRUE", "count(*) > 1", "max(y) > 5 OR v0 IS NULL"])
        names = [*key, *(f"v{i}" for i in range(len(calls)))]
        queries.append((size, hop, key, outputs, generate.predicate(rng, 0), having, names))

    def ours(size, hop, key, outputs, where, having, _):
        window = f"TUMBLE({size} SECONDS)" if size == hop else f"HOP({size} SECONDS, {hop} SECONDS)"
        return f"""INSERT INTO {{}} SELECT {outputs.ours} FROM E WHERE {where.ours}
            GROUP BY {", ".join([*key, window])} HAVING {having}"""

    rows, end = run(rig, rng, [ours(*query) for query in queries])
    db = oracle.database(rows)
    for i, (size, hop, key, outputs, where, having, names) in enumerate(queries):
        expected = db.execute(
            f"""WITH RECURSIVE w(start) AS (
                    SELECT {hop - size} UNION SELECT start + {hop} FROM w WHERE start < {end})
                SELECT start, start + {size}, {outputs.sqlite}
                FROM w JOIN E ON at >= start AND at < start + {size} WHERE {where.sqlite}
                GROUP BY {", ".join(["start", *key])} HAVING {having}"""
        )
        got = rig.rows("window_start", "window_end", *names, stream=f"s{i}")
        got = [tuple(int(v) if isinstance(v, bool) else v for v in row) for row in got]
        assert [row[0] for row in got] == sorted(row[0] for row in got)
        n_keys = 2 + len(key)
        assert in_order(got, n_keys) == approximately(in_order(expected, n_keys)), ours(*queries[i])
        assert not any(each["partial"] for each in rig.objects(f"s{i}"))
    assert len(rig.out) > 15


def test_running_values(rig, seed):
    rng = random.Random(seed)
    calls = ["max(x)", "min(y)", "lag(x)", "lag(t)", "row_number()", "sum(n)", "avg(y)", "max(t)"]
    queries = [
        f"""SELECT id, {rng.choice(calls)} OVER ({partition(rng.choice(KEYS))} ORDER) AS v
            FROM E WHERE {rng.choice(["TRUE", "y > 0", "b"])}"""
        for _ in range(25)
    ]
    rows, _ = run(rig, rng, ["INSERT INTO {} " + each.replace("ORDER", "") for each in queries])
    db = oracle.database(rows)
    for i, query in enumerate(queries):
        expected = db.execute(query.replace("ORDER", "ORDER BY id") + " ORDER BY id")
        assert rig.rows("id", "v", stream=f"s{i}") == approximately(expected), query


def test_state_by_key(rig, seed):
    rng = random.Random(seed)
    queries = []
    for _ in range(6):
        band, time, count = rng.choice([0, 0.5, 3]), rng.choice([1, 3, 10]), rng.randrange(1, 4)
        queries += [
            (f"changed(y, {band})", oracle.changed, ("y", band, 0)),
            (f"changed(y, 6, {time} SECONDS)", oracle.changed, ("y", 6, time)),
            ("changed(t)", oracle.changed, ("t", 0, 0)),
            (f"hysteresis(y, {band}, 8)", oracle.hysteresis, ("y", band, 8)),
            (f"crossed(y, {band}, 8)", oracle.crossed, ("y", band, 8)),
            (f"duplicate({time} SECONDS)", oracle.duplicate, (time,)),
            (f"rate_limit({count}, {time} SECONDS)", oracle.rate_limit, (count, time)),
        ]
    keys = [rng.choice(KEYS) for _ in queries]
    statements = [
        f"INSERT INTO {{}} SELECT id, {call} OVER ({partition(key)}) AS v FROM E"
        for (call, *_), key in zip(queries, keys, strict=True)
    ]
    rows, _ = run(rig, rng, statements)
    for i, ((_, model, arguments), key) in enumerate(zip(queries, keys, strict=True)):
        expected = [
            (row["id"], value)
            for own in oracle.by_key(rows, key)
            for row, value in zip(own, model(own, *arguments), strict=True)
        ]
        assert rig.rows("id", "v", stream=f"s{i}") == sorted(expected), statements[i]


def test_count_windows_and_silence(rig, seed):
    rng = random.Random(seed)
    queries = [(key, rng.choice([1, 2, 7])) for key in KEYS * 2]
    statements = [
        f"""INSERT INTO {{}} SELECT {", ".join([*key, "first(id) AS a, last(id) AS z"])},
            count(*) AS c FROM E GROUP BY {", ".join([*key, window])} {options}"""
        for key, size in queries
        for window, options in (
            (f"TUMBLE({size} EVENTS)", rng.choice(["", "WITH (expire = 1 DAY)"])),
            (f"SILENCE({size} SECONDS)", ""),
        )
    ]
    rows, end = run(rig, rng, statements)

    def result(key, spell, extra, partial):
        first, last = spell[0], spell[-1]
        bounds = first["at"], last["at"] + extra
        return first["id"], last["id"], len(spell), *bounds, partial, *(first[k] for k in key)

    for i, (key, size) in enumerate(queries):
        names = "a", "z", "c", "window_start", "window_end", "partial", *key
        counts, silences = [], []
        for own in oracle.by_key(rows, key):
            chunks = [own[at : at + size] for at in range(0, len(own), size)]
            counts += [result(key, chunk, 0, len(chunk) < size) for chunk in chunks]
            silences += [result(key, spell, size, False) for spell in oracle.spells(own, size, end)]
        assert sorted(rig.rows(*names, stream=f"s{2 * i}")) == sorted(counts)
        assert sorted(rig.rows(*names, stream=f"s{2 * i + 1}")) == sorted(silences)


def test_sequences(rig, seed):
    rng = random.Random(seed)
    queries = [(key, rng.choice([1, 3, 10]), rng.randrange(8)) for key in KEYS * 2]
    statements = [
        f"""INSERT INTO {{}} SELECT a.id AS a, z.id AS z, a.t AS t FROM E AS a WHERE a.y > {level}
            FOLLOWED BY E AS z WHERE z.b AND z.y < a.y WITHIN {time} SECONDS {partition(key)}"""
        for key, time, level in queries
    ]
    rows, _ = run(rig, rng, statements)

    def closes(first, row):
        return row["b"] and row["y"] is not None and row["y"] < first["y"]

    for i, (key, time, level) in enumerate(queries):
        expected = [
            (a, z, rows[a]["t"])
            for own in oracle.by_key(rows, key)
            for a, z in oracle.sequences(own, lambda r, n=level: (r["y"] or 0) > n, closes, time)
        ]
        assert rig.rows("a", "z", "t", stream=f"s{i}") == sorted(expected, key=lambda e: e[1])
    assert len(rig.out) > 6
