"""What the controller does for a statement that spans switches."""

from typing import NamedTuple


class Merge(NamedTuple):
    wait: float  # Seconds, for a switch that is slow or whose clock is behind.


class Threshold(NamedTuple):
    variance: bool  # Or else the mean.
    level: float


class RollCall(NamedTuple):
    """For all of a file's statements with EXPECT."""

    file: str
