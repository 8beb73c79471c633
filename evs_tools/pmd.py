"""What the userspace datapath's polling threads have done since `pmd-stats-clear`."""

import re
from typing import NamedTuple

from evs_tools.switch import Switch


class Work(NamedTuple):
    packets: int
    busy_cycles: float  # Of the rounds that met packets.
    cycles: int


def work(switch: Switch) -> list[Work]:
    """Returns the work of each polling thread, in the order of their cores."""
    threads = switch.appctl("dpif-netdev/pmd-perf-show", "-nh").split("Measurement duration")
    found = []
    for text in threads:
        numbers = re.search(
            r"(?s)pmd thread.*Used TSC cycles: +(\d+).*busy iterations: +\d+ +\( *(\S+) %"
            r".*Rx packets: +(\d+)",
            text,
        )
        if numbers:
            cycles = int(numbers[1])
            found.append(Work(int(numbers[3]), cycles * float(numbers[2]) / 100, cycles))
    return found
