"""The engine checks a program for itself, since that comes from the network."""

import os
import random
from pathlib import Path

from evs_tools import process
from evs_tools.cc import compile_c
from tests.queries import generate
from tests.queries.examples import documented_files
from tests.queries.rig import HEAD
from tests.queries.test_errors import link

ROUNDS = int(os.environ.get("EVS_TEST_ROUNDS", "400"))


def _files():
    yield from documented_files()
    yield f"""{HEAD} INSERT INTO out SELECT sensor, first(payload), min(sensor), stddev(celsius)
        FROM TEMP GROUP BY sensor, sender, TUMBLE(3 EVENTS) WITH (max_keys = 4);
        INSERT INTO out SELECT sensor, last(payload) AS a FROM TEMP
        GROUP BY sensor, HOP(30 SECONDS, 10 SECONDS) CONSUME WITH (max_keys = 2);
        INSERT INTO out SELECT lag(payload) OVER (PARTITION BY payload) AS a FROM TEMP
        WITH (expire = 5 SECONDS); DROP FROM TEMP WHERE payload MATCHES 'set'"""
    rng = random.Random(0)
    for _ in range(6):
        wheres = [generate.predicate(rng, 3), *(generate.subscription(rng) for _ in range(12))]
        inserts = (f"INSERT INTO out SELECT * FROM E WHERE {each.ours};" for each in wheres)
        yield "".join([HEAD, generate.SOURCE, *inserts])


def test_damaged_images_under_sanitizers(tmp_path):
    images = []
    for number, text in enumerate(_files()):
        images.append(tmp_path / str(number))
        images[-1].write_bytes(link(text))
    program = compile_c("damage", [Path(__file__).with_name("damage.c")], sanitize=True)
    accepted, refused, sent, unfreed = map(int, process.run(program, ROUNDS, *images).split())
    assert min(accepted, refused, sent) > ROUNDS
    assert unfreed == 0
