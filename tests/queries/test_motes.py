"""Real readings: four motes, one reading each every 5 seconds."""

import csv
import statistics
from collections import defaultdict

import pytest

from tests.queries.rig import frame

HEAD = """
CREATE SOURCE TEMP (celsius FLOAT, mote INT, reading INT) FORMAT EVNT AT '10.1.1.3:9877';
CREATE STREAM out AT '10.1.1.1:1001';
"""


@pytest.fixture
def readings(shared_data):
    """Each has its time, its mote and its temperature as text, in the order of time."""
    with (shared_data / "sensors/motes.csv").open() as file:
        rows = csv.DictReader(file)
        return sorted((5 * int(r["reading"]), int(r["mote_id"]), r["temperature"]) for r in rows)


def replay(rig, text, readings):
    rig.start(text, HEAD)
    rig.feed((time, frame(f"TEMP,{celsius},{mote},{time}")) for time, mote, celsius in readings)
    rig.end()


def test_minute_averages(rig, readings):
    text = """INSERT INTO out SELECT mote, avg(celsius) AS mean, count(*) AS n FROM TEMP
        GROUP BY mote, TUMBLE(1 MINUTE)"""
    replay(rig, text, readings)
    minutes = defaultdict(list)
    for time, mote, celsius in readings:
        minutes[time // 60 * 60, mote].append(float(celsius))
    expected = [(*key, statistics.fmean(own), len(own)) for key, own in sorted(minutes.items())]
    assert sorted(rig.rows("window_start", "mote", "mean", "n")) == expected
    print(f"{len(expected):,} averages of {len(readings):,} readings are equal to the last bit")


def test_dead_band(rig, readings):
    replay(
        rig, "DROP FROM TEMP QUALIFY NOT changed(celsius, 0.1) OVER (PARTITION BY mote)", readings
    )
    arrived, held, worst = set(rig.texts(None)), {}, 0
    for time, mote, celsius in readings:
        if f"TEMP,{celsius},{mote},{time}" in arrived:
            held[mote] = float(celsius)
        worst = max(worst, abs(held[mote] - float(celsius)))
    saved = 1 - len(arrived) / len(readings)
    print(f"the held value is at most {worst:.4f} off; {saved:.1%} of the events are saved")
    assert worst <= 0.1
    assert saved > 0.8


def test_a_mote_that_stops(rig, readings):
    text = """INSERT INTO out SELECT mote, last(celsius) AS celsius FROM TEMP
        GROUP BY mote, SILENCE(30 SECONDS) EXPECT (1, 2, 3, 4, 5)"""
    replay(rig, text, [each for each in readings if each[1] != 3 or each[0] <= 10_000])
    (last,) = (float(celsius) for time, mote, celsius in readings if (time, mote) == (10_000, 3))
    assert rig.rows("mote", "celsius", "window_end") == [(5, None, 30), (3, last, 10_030)]
