"""What another process has used."""

import ctypes
import re
import time
from pathlib import Path

from evs_tools.errors import EvsError


def cpu_seconds(pid: int) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise EvsError(f"process {pid} has died")
    return time.clock_gettime(clock.value)


def memory_kb(pid: int, *fields: str) -> int:
    """Returns the sum of some fields of /proc/PID/status, such as "VmRSS"."""
    status = dict(re.findall(r"(\w+):\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()))
    return sum(int(status[field]) for field in fields)
