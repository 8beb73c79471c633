"""Measures the time and the peak memory of a step, over all the processes that work on it."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from random import Random

from evs_tools import process
from evs_tools.process import Arg
from experiments.framework import Sample
from experiments.rig import usage

# A child's peak memory counts that of its parent at the time, so a small parent starts it.
_LAUNCHER = """\
import os, sys, time
to_file = (os.POSIX_SPAWN_OPEN, 1, sys.argv[1], os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
start = time.perf_counter()
pid = os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ, file_actions=[to_file])
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Meter:
    """One job at one size. `servers` gives the IDs of the processes that its steps keep busy."""

    def __init__(self, size: int, rng: Random, directory: Path) -> None:
        self.size, self.rng = size, rng
        self.samples: list[Sample] = []
        self.failures: list[str] = []
        self.servers: Callable[[], list[int]] = list
        self.env: Mapping[str, str] | None = None
        self._directory = directory

    def file(self, name: str, content: str | bytes) -> Path:
        path = self._directory / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    @contextmanager
    def step(self, name: str, running: list[int] | None = None) -> Iterator[Sample]:
        """Measures a `with` block. If it starts a server, `running` are those there before."""
        before = {
            pid: usage.cpu_seconds(pid) for pid in (self.servers() if running is None else running)
        }
        for pid in before:
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # Resets the peak.
        sample: Sample = {"case": name, "size": self.size, "cpu_seconds": 0, "peak_mb": 0}
        start = time.perf_counter()
        yield sample
        sample.setdefault("seconds", time.perf_counter() - start)
        for pid in self.servers():
            sample["cpu_seconds"] += usage.cpu_seconds(pid) - before.get(pid, 0)
            sample["peak_mb"] += usage.memory_kb(pid, "VmHWM") * 1.024e-3
        self.samples.append(sample)

    def command(self, name: str, *argv: Arg) -> str:
        """Measures a command, and returns its output."""
        output = self._directory / "output"
        with self.step(name) as sample:
            used = process.run(
                sys.executable, "-ISc", _LAUNCHER, output, *argv, env=self.env, timeout=600
            )
            seconds, cpu_seconds, peak_kb = map(float, used.split())
            sample.update(seconds=seconds, cpu_seconds=cpu_seconds, peak_mb=peak_kb * 1.024e-3)
        return output.read_text()

    def evs(self, name: str, *args: Arg) -> str:
        return self.command(name, sys.executable, "-m", "evs_tools", *args)

    def expect(self, what: str, found: int, least: float, most: float | None = None) -> None:
        """Checks that the last step did its job. Without `most`, `least` is exact."""
        if not least <= found <= (least if most is None else most):
            self.failures.append(f"{self.samples[-1]['case']} at {self.size:,}: {found:,} {what}")
