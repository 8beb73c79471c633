"""Runs plant.sql on a tree of 21 switches and then on one, and compares what h64 receives.

sudo .venv/bin/python examples/network/plant.py
"""

import json
import random
import select
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from evs_tools import process
from evs_tools.netns import Namespace
from evs_tools.testbeds.mininet import EVSNet

# isort: split
from mininet.topo import Topo
from mininet.topolib import TreeTopo

SENDERS = [f"h{number}" for number in range(1, 48, 4)]  # One on each of 12 leaves.
STREAMS = {9000: "logs", 9001: "changes", 9002: "batches", 9003: "totals", 9004: "alerts"}
N_STEPS = 40
_IPV4 = 0x0800


class OneSwitch(Topo):  # type: ignore[misc]
    def build(self) -> None:
        self.addSwitch("s1")
        for name in (*SENDERS, "h64"):
            self.addLink(self.addHost(name, ip=f"10.0.0.{name[1:]}/8"), "s1")


class NamespaceOf(Namespace):
    def __init__(self, node: Any) -> None:
        self.pid = node.pid


def steps() -> Iterator[dict[str, float]]:
    """Yields each host's temperature, which rises from about 20 to about 40."""
    rng = random.Random(1)
    for step in range(N_STEPS):
        yield {name: round(20 + step / 2 + rng.gauss(0, 0.1), 2) for name in SENDERS}


def run(net: EVSNet) -> tuple[dict[str, Any], int]:
    """Returns the results, and the number of UDP datagrams that came into s1."""
    got: dict[str, list[str]] = {name: [] for name in STREAMS.values()}
    n_at_root = 0
    with ExitStack() as stack:

        def open_socket(node: str, *kind: int) -> socket.socket:
            with NamespaceOf(net[node]).entered():
                return stack.enter_context(
                    socket.socket(*kind or (socket.AF_INET, socket.SOCK_DGRAM))
                )

        senders = {name: open_socket(name) for name in SENDERS}
        sinks = {open_socket("h64"): port for port in STREAMS}
        for sink, port in sinks.items():
            sink.bind(("", port))
        taps = {
            open_socket("s1", socket.AF_PACKET, socket.SOCK_DGRAM): n
            for n in net["s1"].intfNames()[1:]
        }
        for tap, name in taps.items():
            tap.bind((name, _IPV4))

        def receive(until_quiet: float) -> None:
            nonlocal n_at_root
            while ready := select.select([*sinks, *taps], [], [], until_quiet)[0]:
                for each in ready:
                    data = each.recv(65535)
                    if each in sinks:
                        got[STREAMS[sinks[each]]].append(data.decode())
                    else:
                        n_at_root += data[9] == socket.IPPROTO_UDP

        def total(stream: str, name: str) -> list[Any]:
            return [json.loads(each)[name] for each in got[stream]]

        def n_links() -> int:
            return sum(len(each["link_ports"]) for each in net.api.get("/network")["switches"])

        def deliver() -> bool:
            receive(0.3)
            counted = min(sum(total("totals", "n")), 10 * len(got["logs"]))
            return counted >= N_STEPS * len(SENDERS) and bool(got["alerts"])

        n_ends = 2 * (sum(each.fabric is net.fabric for each in net.switches) - 1)
        process.wait_for(lambda: n_links() == n_ends, "the links to be found")
        text = Path(__file__).with_name("plant.sql").read_text()
        process.wait_for(
            lambda: not net.api.call("PUT", "/queries/plant", content=text)["warnings"],
            "every switch to find h64",
        )
        for step, readings in enumerate(steps(), 1):
            for name, celsius in readings.items():
                senders[name].sendto(f"EVNT,TEMP,{celsius},{name}".encode(), ("10.0.0.250", 9877))
                senders[name].sendto(f"EVNT,LOG,{step}".encode(), ("10.0.0.64", 9000))
            receive(0.01)
        process.wait_for(deliver, "the last window")

    results = {
        "logs": sorted(got["logs"]),
        "changes": sorted(got["changes"]),
        "batches": sorted(zip(total("batches", "sensor"), total("batches", "peak"), strict=True)),
        "events counted": sum(total("totals", "n")),
        "peak": max(total("totals", "peak")),
        "alerts": list(zip(total("alerts", "above"), total("alerts", "sites"), strict=True)),
    }
    return results, n_at_root


def main() -> None:
    with EVSNet(TreeTopo(depth=3, fanout=4)) as net:
        tree, n_at_root = run(net)
    with EVSNet(OneSwitch()) as net:
        single, n_sent = run(net)
    for name, value in tree.items():
        shown = f"{len(value)} received" if isinstance(value, list) else value
        print(
            f"{name}: {shown}, {'the same as' if value == single[name] else 'NOT as'} on one switch"
        )
    print(f"{n_sent} events were sent, and {n_at_root} datagrams crossed the core")
    sys.exit(tree != single)


if __name__ == "__main__":
    main()
