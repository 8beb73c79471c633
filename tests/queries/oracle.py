"""What queries should give: by SQLite where it can say, and else by a plain model."""

import sqlite3
import statistics
from collections import defaultdict
from fractions import Fraction

from tests.queries.generate import COLUMNS


def _aggregate(finish):
    class Aggregate(list):
        def step(self, value, order=0):
            if value is not None:
                self.append((order, value))

        def finalize(self):
            return finish([value for _, value in sorted(self)]) if self else None

    return Aggregate


def database(rows):
    """Returns a table E of `rows`, which have a time `at` in seconds."""
    db = sqlite3.connect(":memory:")
    db.execute("PRAGMA case_sensitive_like = ON")
    db.create_aggregate("stddev", 1, _aggregate(lambda v: statistics.stdev(v) if v[1:] else None))
    db.create_aggregate("first_by", 2, _aggregate(lambda values: values[0]))
    db.create_aggregate("last_by", 2, _aggregate(lambda values: values[-1]))
    names = ["id", "at", *COLUMNS]
    db.execute(f"CREATE TABLE E ({', '.join(names)})")
    db.executemany(f"INSERT INTO E VALUES ({', '.join(f':{name}' for name in names)})", rows)
    return db


def by_key(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[name] for name in key)].append(row)
    return groups.values()


# Each of these gets the rows of one key, and yields a value for each.


def changed(rows, column, band, heartbeat):
    held = None
    for row in rows:
        value = row[column]
        if value is None:
            yield None
            continue
        differs = not held or (abs(value - held[column]) > band if band else value != held[column])
        reports = bool(differs or (heartbeat and row["at"] - held["at"] >= heartbeat))
        held = row if reports else held
        yield reports


def crossed(rows, column, low, high):
    above = False
    for row in rows:
        if row[column] is None:
            yield None
        elif row[column] <= low if above else row[column] >= high:
            above = not above
            yield 1 if above else -1
        else:
            yield 0


def hysteresis(rows, *arguments):
    level = 0
    for step in crossed(rows, *arguments):
        level += step or 0
        yield None if step is None else level == 1


def duplicate(rows, seconds):
    original = None
    for row in rows:
        again = original is not None and row["at"] - original < seconds
        original = original if again else row["at"]
        yield again


def rate_limit(rows, count, seconds):
    tokens, then = Fraction(count), 0
    for row in rows:
        tokens = min(count, tokens + Fraction(row["at"] - then) * count / seconds)
        then, allowed = row["at"], tokens >= 1
        tokens -= allowed
        yield allowed


# These get the rows of one key, and yield its results.


def spells(rows, gap, end):
    """Yields the rows that come before each silence."""
    spell = []
    for row, following in zip(rows, [*rows[1:], {"at": end}], strict=True):
        spell.append(row)
        if following["at"] - row["at"] >= gap:
            yield spell
            spell = []


def sequences(rows, opens, closes, within):
    first = None
    for row in rows:
        if first and row["at"] - first["at"] < within and closes(first, row):
            yield first["id"], row["id"]
            first = None
        if opens(row):
            first = row
