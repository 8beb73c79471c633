"""Watches what a process holds, and tells whether that stays flat."""

import os
import sqlite3
import statistics
import time
from contextlib import closing
from typing import NamedTuple

from experiments.rig.usage import memory_kb

MIB = 2**20


class Trend(NamedTuple):
    level: float
    growth: float  # From the first sample to the last, along the line that fits them best.
    minutes: float


class Gauge:
    def __init__(self, name, unit, bound):
        self.name, self.unit, self.bound = name, unit, bound
        self._samples = []

    def note(self, value):
        self._samples.append((time.monotonic() / 60, value))

    def trend(self):
        times, values = zip(*self._samples, strict=True)
        span = times[-1] - times[0]
        slope = statistics.linear_regression(times, values).slope
        return Trend(statistics.median(values), slope * span, span)


def memory(pid):
    """Returns the MiB that a process has allocated and touched."""
    return memory_kb(pid, "RssAnon", "VmSwap") / 1024


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


def threads(pid):
    return len(os.listdir(f"/proc/{pid}/task"))


def database_size(path):
    with closing(sqlite3.connect(path)) as db:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return db.execute(query).fetchone()[0] / MIB
