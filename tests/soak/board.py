"""The structures of board.h, in a file that the lanes map too."""

import ctypes
import mmap
from ctypes import Structure, c_char, c_int64
from enum import IntEnum

MAX_LANES = 2
MAX_SUBJECTS = 16
N_VERSIONS = 4
N_KEYS = 64
FIRST_PORT = 7000

Kind = IntEnum(
    "Kind",
    "PASS AT_LEAST AT_MOST COMPARE MARK_TYPE DROP_VALUE MOVING_MAX WINDOW HIT MISS CHANGED "
    "RUNNING_SUM CONSUME",
    start=0,
)


def _integers(names):
    return [(name, c_int64) for name in names.split()]


class Version(Structure):
    _fields_ = _integers("kind operand length stamp epoch")


class Tally(Structure):
    _fields_ = _integers(
        "settled events delivered stamped in_doubt wrong sum zeros datagrams_in datagrams_out"
    )


class Entry(Structure):
    _fields_ = (
        ("template", c_char * 64),
        *_integers("per_datagram rising sparse tcp fragments requested acknowledged"),
        ("versions", Version * N_VERSIONS),
        ("tallies", Tally * MAX_LANES),
    )

    def total(self, name):
        return sum(getattr(tally, name) for tally in self.tallies)


class Board(Structure):
    _fields_ = (("n_subjects", c_int64), ("subjects", Entry * MAX_SUBJECTS))

    @classmethod
    def create(cls, path):
        path.write_bytes(bytes(ctypes.sizeof(cls)))
        with path.open("r+b") as file:
            return cls.from_buffer(mmap.mmap(file.fileno(), 0))

    def add(self):
        """Returns a new subject's port and entry."""
        self.n_subjects += 1
        return FIRST_PORT + self.n_subjects - 1, self.subjects[self.n_subjects - 1]

    def total(self, name):
        return sum(entry.total(name) for entry in self.subjects)
