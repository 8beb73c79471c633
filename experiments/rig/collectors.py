"""Real collectd and InfluxDB on a testbed's broker, and a pace at which they lose nothing."""

import socket
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx

from evs_tools import debs, process
from evs_tools.testbeds.hosts import BROKER, SOURCE
from evs_tools.testbeds.namespaces import NamespaceTestbed
from experiments.rig.usage import cpu_seconds

STATSD_PORT, INFLUX_PORT = 8125, 8089
BURST = 50  # Datagrams that fit every queue on the way.

_MARKER_PORT = 9
_COLLECTD = """
Hostname "h"
Interval {interval}
BaseDir "{home}"
PluginDir "{root}/usr/lib/collectd"
TypesDB "{root}/usr/share/collectd/types.db"
LoadPlugin statsd
LoadPlugin csv
<Plugin statsd>
  Host "{ip}"
  Port "{port}"
  TimerCount true
  TimerSum true
</Plugin>
<Plugin csv>
  DataDir "{home}"
</Plugin>
"""
_INFLUXDB = """
reporting-enabled = false
meta = {{ dir = "{home}/meta" }}
data = {{ dir = "{home}/data", wal-dir = "{home}/wal" }}
monitor = {{ store-enabled = false }}
http = {{ bind-address = "127.0.0.1:8086", log-enabled = false }}
[[udp]]
enabled = true
bind-address = "{ip}:{port}"
database = "udp"
batch-timeout = "50ms"
"""

T = TypeVar("T")


class Collector:
    """A server that listens at `port` of the broker, and keeps its files in `home`."""

    def __init__(self, testbed: NamespaceTestbed, home: Path, pid: int, port: int) -> None:
        self.testbed, self.home, self.pid, self.port = testbed, home, pid, port
        self._n_others = testbed.broker.packets()[0]

    def datagrams(self) -> int:
        """Returns the packets that its host has received since it started, but for paced()'s."""
        return self.testbed.broker.packets()[0] - self._n_others

    def backlog(self) -> int | None:
        """Returns the bytes that it has yet to read, or None if it is not listening."""
        for table in "udp", "udp6":
            for line in Path(f"/proc/{self.pid}/net/{table}").read_text().splitlines()[1:]:
                _, address, _, _, queues, *_ = line.split()
                if address.endswith(f":{self.port:04X}"):
                    return int(queues.partition(":")[2], 16)
        return None

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)

    def paced(self, items: Iterable[T]) -> Iterator[T]:
        """Yields `items` on the source host, and after each burst waits until it has been read."""
        with ExitStack() as stack:
            with self.testbed.namespaces[BROKER].entered():
                listener = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            listener.bind((BROKER.ip, _MARKER_PORT))
            listener.settimeout(20)
            stack.enter_context(self.testbed.namespaces[SOURCE].entered())
            marker = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            for number, item in enumerate(items):
                if number % BURST == 0:
                    marker.sendto(b"", (BROKER.ip, _MARKER_PORT))
                    listener.recv(1)
                    self._n_others += 1
                    process.wait_for(lambda: self.backlog() == 0, "the collector to catch up")
                yield item

    def series(self) -> dict[str, list[float]]:
        """Returns what collectd has written, by names such as "derive-hits"."""
        found: dict[str, list[float]] = {}
        for path in sorted(self.home.glob("h/statsd/*")):
            rows = path.read_text().split("\n")[1:-1]
            name = path.name[: -len("-YYYY-MM-DD")]
            found.setdefault(name, []).extend(float(row.split(",")[1]) for row in rows)
        return found

    def latest(self) -> dict[str, float]:
        return {name: values[-1] for name, values in self.series().items() if values}

    def request(self, path: str, body: bytes = b"", **parameters: str) -> httpx.Response:
        """Calls InfluxDB's HTTP API."""
        with self.testbed.namespaces[BROKER].entered():
            url, query = f"http://127.0.0.1:8086/{path}", {"db": "udp", **parameters}
            return httpx.post(url, params=query, content=body, trust_env=False)

    def points(self, measurement: str) -> list[dict[str, Any]]:
        """Returns those that InfluxDB holds."""
        answer = self.request("query", q=f'SELECT * FROM "{measurement}"', epoch="ns").json()
        tables = answer["results"][0].get("series", [])
        return [dict(zip(t["columns"], row, strict=True)) for t in tables for row in t["values"]]


@contextmanager
def _serve(
    testbed: NamespaceTestbed, argv: list[process.Arg], template: str, port: int, **values: object
) -> Iterator[Collector]:
    with process.scratch_dir() as home:
        (config := home / "config").write_text(
            template.format(home=home, ip=BROKER.ip, port=port, **values)
        )
        command = *testbed.namespaces[BROKER].prefix, *argv, config
        with process.running(*command, stderr=subprocess.DEVNULL) as child:
            collector = Collector(testbed, home, child.pid, port)
            process.wait_for(lambda: collector.backlog() == 0, f"{argv[0]} to listen")
            yield collector


@contextmanager
def collectd(testbed: NamespaceTestbed, interval: float = 0.1) -> Iterator[Collector]:
    """Runs collectd's StatsD plugin, which writes its values every `interval` seconds."""
    root = debs.unpacked("collectd-core")
    argv: list[process.Arg] = [root / "usr/sbin/collectd", "-f", "-C"]
    with _serve(testbed, argv, _COLLECTD, STATSD_PORT, root=root, interval=interval) as collector:
        yield collector


@contextmanager
def influxdb(testbed: NamespaceTestbed) -> Iterator[Collector]:
    argv: list[process.Arg] = [debs.unpacked("influxdb") / "usr/bin/influxd", "-config"]
    with _serve(testbed, argv, _INFLUXDB, INFLUX_PORT) as collector:

        def has_database() -> bool:
            with suppress(httpx.TransportError):
                return collector.request("query", q="CREATE DATABASE udp").is_success
            return False

        process.wait_for(has_database, "InfluxDB's HTTP API")
        yield collector
