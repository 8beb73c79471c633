"""A switch on DPDK ports that need no network: a capture goes in, and nothing comes out."""

import os
import signal
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, Self

from evs_tools import frames, pmd, process
from evs_tools.build import Build
from evs_tools.errors import EvsError
from evs_tools.netns import Namespace
from evs_tools.switch import DPDK_NO_HUGEPAGES, Switch

BRIDGE = "br0"
IN, OUT = 1, 2  # OpenFlow ports.

# The rewrite that "redirect" stands for in every comparison.
REDIRECT = f"mod_nw_dst:10.1.1.1,mod_dl_dst:02:00:00:00:01:01,output:{OUT}"

# The traffic of those comparisons, and the stock switch's rules for it.
N_PACKETS = 16384  # Too many for a branch predictor to learn.
EVENT_LEN = 32  # Which makes 74-byte frames.
EVENT_PORT = 9877
MATCH = f"udp,nw_dst=10.0.0.2,tp_dst={EVENT_PORT}"
FORWARD = f"priority=0,actions=output:{OUT}"
STOCK_RULE = f"{MATCH},actions={REDIRECT}"


class Reading(NamedTuple):
    cycles: float  # A packet received, as pmd-perf-show counts them: the ports' work included.
    packets_per_second: float


class DpdkRig:
    """Runs `switch`, whose `n_threads` polling threads have the last cores.

    To compare two, keep both open and let one run at a time:

        with DpdkRig(build) as rig:
            rig.load(flows, frames)
            with rig.running():
                cycles = rig.measure(0.2).cycles"""

    def __init__(self, build: Build, n_threads: int = 1) -> None:
        build.require_dpdk()
        self.build = build
        self.cores = sorted(os.sched_getaffinity(0))[-n_threads:]
        self._n_devices = 0
        self._stopped = False

    def __enter__(self) -> Self:
        mask = {"pmd-cpu-mask": hex(sum(1 << core for core in self.cores))}
        with ExitStack() as stack:
            netns = stack.enter_context(Namespace())
            switch = Switch(self.build, netns=netns, other_config=DPDK_NO_HUGEPAGES | mask)
            self.switch = stack.enter_context(switch)
            stack.callback(self._set_stopped, False)
            switch.add_bridge(BRIDGE, "fail_mode=secure")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def port(self, number: int, driver: str, arguments: str, *settings: str) -> list[str]:
        """Returns the ovs-vsctl commands that put a new DPDK device at port `number`."""
        self._n_devices += 1
        name = f"p{number}"
        devargs = f'options:dpdk-devargs="{driver}{self._n_devices},{arguments}"'
        interface = [name, "type=dpdk", f"ofport_request={number}", devargs, *settings]
        return ["--", "add-port", BRIDGE, name, "--", "set", "Interface", *interface]

    def set_flows(self, flows: Iterable[str]) -> None:
        self.switch.ofctl("del-flows", BRIDGE)
        self.switch.ofctl("--bundle", "add-flows", BRIDGE, "-", input="\n".join(flows))

    def load(self, flows: Iterable[str], packets: Sequence[bytes], warm_up: float = 0.3) -> None:
        """Installs `flows` and has port IN receive `packets`, over and over.

        The switch is then left stopped, so that it does not disturb another."""
        with self.running():
            if self._n_devices:
                self.switch.vsctl("del-port", f"p{IN}")
            else:
                self.switch.vsctl(*self.port(OUT, "net_null", "no-rx=1"))
            self.set_flows(flows)
            capture = self.switch.rundir / "in.pcap"
            capture.write_bytes(frames.pcap(packets))
            self.switch.vsctl(*self.port(IN, "net_pcap", f"rx_pcap={capture},infinite_rx=1"))
            self.switch.appctl("dpif-netdev/pmd-stats-clear")
            process.wait_for(lambda: self._totals()[1] >= len(packets), "the first packets")
            time.sleep(warm_up)

    @contextmanager
    def running(self) -> Iterator[Switch]:
        """Lets the switch run for the length of a `with` block, and then stops it."""
        self._set_stopped(False)
        yield self.switch
        self._set_stopped(True)

    def measure(self, seconds: float) -> Reading:
        """Measures the running switch."""
        self.switch.appctl("dpif-netdev/pmd-stats-clear")
        start = time.monotonic()
        time.sleep(seconds)
        cycles, packets = self._totals()
        if not packets:
            raise EvsError(f"the switch received no packet. Its log:\n{self.switch.log()[-2000:]}")
        return Reading(cycles / packets, packets / (time.monotonic() - start))

    def _totals(self) -> tuple[float, int]:
        """Returns the first polling thread's cycles of work and packets."""
        threads = pmd.work(self.switch)
        return (threads[0].busy_cycles, threads[0].packets) if threads else (0, 0)

    def _set_stopped(self, stopped: bool) -> None:
        if stopped != self._stopped:
            os.kill(self.switch.pid, signal.SIGSTOP if stopped else signal.SIGCONT)
            self._stopped = stopped


def compare(rigs: Sequence[DpdkRig], n_slices: int, seconds: float) -> list[Reading]:
    """Measures loaded `rigs` in turn, `n_slices` times, and returns the median for each."""
    readings: list[list[Reading]] = [[] for _ in rigs]
    for _ in range(n_slices):
        for rig, own in zip(rigs, readings, strict=True):
            with rig.running():
                own.append(rig.measure(seconds))
    return [sorted(own)[len(own) // 2] for own in readings]
