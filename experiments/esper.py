"""The same queries on EVS and on Esper, a stream engine in a process of its own."""

import json
import random
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evs_tools import cache, frames, paths, pmd, process, replay, traffic
from evs_tools.build import Variant, build
from evs_tools.errors import EvsError, MissingInput
from evs_tools.switch import Switch
from evs_tools.testbeds.base import EVENT_PORT
from evs_tools.testbeds.hosts import BROKER, SINK
from evs_tools.testbeds.namespaces import LinuxBridgeTestbed, NamespaceTestbed
from experiments.dpdk_rig import OUT, DpdkRig
from experiments.framework import Figure, Result, Run, Sample, experiment, ratio
from experiments.rig.usage import cpu_seconds
from ryu_app.queries import linker
from ryu_app.queries.compiler import compile_module

HERE = Path(__file__).with_name("esper_broker")
N_ROWS = 16384
LATENCY_RATE = 2000
ESPER, DPDK = "Esper, UDP socket on a Linux bridge", "EVS, DPDK ports"
# The kind of port, and the longest that its polling thread may sleep, in microseconds.
PORTS = {
    "EVS, AF_XDP, polling": ("afxdp", 0),
    "EVS, AF_XDP, sleeping": ("afxdp", 50),
    "EVS, AF_PACKET": ("afpacket", 0),
}

HEAD = f"""
CREATE SOURCE TEMP (celsius FLOAT, sensor TEXT) FORMAT EVNT AT '{BROKER.ip}:{EVENT_PORT}';
CREATE STREAM out AT '{SINK.ip}:{EVENT_PORT}';
"""
FILTER = "celsius > 80 AND sensor <> 's7'"


class Query(NamedTuple):
    name: str
    sql: str
    epl: str


QUERIES = [
    Query(
        "filter",
        f"DROP FROM TEMP WHERE NOT ({FILTER}); INSERT INTO out SELECT * FROM TEMP CONSUME",
        f"select payload from TEMP({FILTER})",
    ),
    Query(
        "window",
        """INSERT INTO out SELECT sensor, avg(celsius) AS mean FROM TEMP
            GROUP BY sensor, TUMBLE(200 MILLISECONDS) CONSUME""",
        # Unlike time_batch, this keeps no events.
        """create context W start @now end after 200 milliseconds;
        context W select sensor, avg(celsius), context.endTime from TEMP
            group by sensor output snapshot when terminated""",
    ),
]


class Engine(NamedTuple):
    testbed: NamespaceTestbed | LinuxBridgeTestbed
    pid: int
    processed: Callable[[], int]


def _jars() -> Path:
    if not (shutil.which("mvn") and shutil.which("java")):
        raise MissingInput(
            "Esper needs Maven and a JDK: apt-get install maven default-jdk-headless"
        )
    jars = paths.cache_dir() / "esper" / cache.digest(HERE / "pom.xml")
    if not (jars / "complete").exists():
        goal = "dependency:copy-dependencies", f"-DoutputDirectory={jars}"
        process.run("mvn", "--quiet", "--batch-mode", "-f", HERE / "pom.xml", *goal, timeout=900)
        (jars / "complete").touch()
    return jars


@contextmanager
def _esper(query: Query) -> Iterator[Engine]:
    java = "java", "-XX:+UseParallelGC", "-cp", f"{_jars()}/*", str(HERE / "Broker.java")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with LinuxBridgeTestbed() as testbed:
        traffic.introduce(testbed)
        command = *testbed.namespaces[BROKER].prefix, *java, BROKER.ip, SINK.ip, str(EVENT_PORT)
        with process.running(*command, query.epl, text=True, bufsize=1, **pipes) as child:

            def processed() -> int:
                assert child.stdin and child.stdout
                child.stdin.write("\n")
                said = ""
                for line in child.stdout:
                    if line.strip().isdigit():
                        return int(line)
                    said += line
                raise EvsError(f"Esper has stopped:\n{said}")

            processed()
            yield Engine(testbed, child.pid, processed)


def _install(switch: Switch, query: Query, default: str) -> None:
    program = linker.Program([compile_module("benchmark", HEAD + query.sql)])
    mac = bytes.fromhex(SINK.mac.replace(":", ""))
    replay.install(switch, program, lambda _: mac, [f"priority=0,actions={default}"])


@contextmanager
def _evs(ports: str, sleep: int, query: Query) -> Iterator[Engine]:
    with NamespaceTestbed(build(Variant.PATCHED), ports) as testbed:
        testbed.switch.vsctl("set", "Open_vSwitch", ".", f"other_config:pmd-maxsleep={sleep}")
        traffic.introduce(testbed)
        _install(testbed.switch, query, "NORMAL")

        def processed() -> int:
            shown = replay.control(
                testbed.switch, "object/show", kind=linker.KIND, name=linker.NAME
            )
            return int(shown["listeners"][0]["events"])

        yield Engine(testbed, testbed.switch.pid, processed)


def _efficiency(engine: Engine, rows: list[str], count: int, n_warm_ups: int) -> float:
    """Returns the events processed for each second of CPU, with the source sending flat out."""
    testbed = engine.testbed
    listen = "--listen", f"{SINK.ip}:{EVENT_PORT}"
    with process.scratch_dir() as scratch, traffic.listening(testbed.sink, "evntsink", *listen):
        (scratch / "rows").write_text("\n".join(rows))
        options = "--csv", scratch / "rows", "--rate", 0, "--count", count
        send = partial(traffic.send, testbed.source, f"{BROKER.ip}:{EVENT_PORT}", *options)
        for _ in range(n_warm_ups):
            send()
        events, cpu = engine.processed(), cpu_seconds(engine.pid)
        send()
        cpu = cpu_seconds(engine.pid) - cpu
        return (engine.processed() - events) / cpu


def _busy_share(switch: Switch) -> float:
    """Returns the share of a polling thread's cycles, since it was cleared, that met packets."""
    thread = pmd.work(switch)[0]
    return thread.busy_cycles / thread.cycles


def _filter_latency(engine: Engine, rows: list[str]) -> Sample:
    wanted = [float(row.split(",")[1]) > 80 and not row.endswith(",s7") for row in rows]
    sink = traffic.stream(engine.testbed, rows, wanted, LATENCY_RATE).sink
    return {"p50_us": sink["p50_us"], "wrong": sink["unexpected"] + sink["missing"]}


def _window_latency(engine: Engine, rows: list[str]) -> Sample:
    """A result's latency runs from the end of its window."""
    with engine.testbed.namespaces[SINK].entered():
        sink = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    delays = []
    with sink, process.scratch_dir() as scratch, ThreadPoolExecutor(1) as pool:
        time.sleep(0.3)  # For the last windows of the run before.
        sink.bind((SINK.ip, EVENT_PORT))
        sink.settimeout(0.6)
        (scratch / "rows").write_text("\n".join(rows))
        options = "--csv", scratch / "rows", "--rate", LATENCY_RATE
        sent = pool.submit(
            traffic.send, engine.testbed.source, f"{BROKER.ip}:{EVENT_PORT}", *options
        )
        with suppress(TimeoutError):
            while True:
                result, now = sink.recv(2000), time.time()
                delays.append(now - json.loads(result)["window_end"])
        sent.result()
    return {"p50_us": 1e6 * statistics.median(delays or [0]), "wrong": not delays}


def _on_dpdk(query: Query, rows: list[str]) -> float:
    events = (f"EVNT,{row},1800000000000000000,{i}".encode() for i, row in enumerate(rows))
    with DpdkRig(build(Variant.PATCHED)) as rig:
        rig.load([], [frames.udp(each, destination=EVENT_PORT, dst=BROKER.ip) for each in events])
        with rig.running() as switch:
            _install(switch, query, str(OUT))
            start, cpu = time.monotonic(), cpu_seconds(switch.pid)
            rate = rig.measure(0.6).packets_per_second
            return rate * (time.monotonic() - start) / (cpu_seconds(switch.pid) - cpu)


@experiment("Queries beside Esper")
def command(run: Run) -> Result:
    """Events per CPU-second and latency of a filter and a window, on EVS and on Esper 9.

    The filter passes a tenth of the events; the window averages 100 sensors over 200 ms. On the
    namespace testbed evntsrc sends UDP as fast as it can, and the events that the engine processed
    are divided by the CPU time of its whole process. That includes idle polling. Esper
    has one thread on a UDP socket, behind a Linux bridge whose work is not charged to it, and is
    warmed up first. On DPDK ports frames come from memory, with no kernel involved. Latency is the
    median at 2,000 events a second: one way for the filter, and from a window's end to its results,
    for which Esper's timer is set to tick every 10 ms instead of 100."""
    _jars()
    rng = random.Random(1)
    rows = [f"TEMP,{rng.randrange(-100, 900) / 10},s{rng.randrange(100)}" for _ in range(N_ROWS)]
    samples: list[Sample] = []
    for round_, setup in run.rounds([ESPER, *PORTS, DPDK], quick=1, full=5):
        for query in QUERIES:
            sample: Sample = {"round": round_, "setup": setup, "case": query.name}
            if setup == DPDK:
                sample["per_cpu_second"] = _on_dpdk(query, rows)
            else:
                with _esper(query) if setup == ESPER else _evs(*PORTS[setup], query) as engine:
                    n_warm_ups = 4 if setup == ESPER else 0
                    if polls := PORTS.get(setup) == ("afxdp", 0):
                        engine.testbed.switch.appctl("dpif-netdev/pmd-stats-clear")
                    sample["per_cpu_second"] = _efficiency(engine, rows, 300_000, n_warm_ups)
                    if polls:
                        sample["busy_percent"] = 100 * _busy_share(engine.testbed.switch)
                    measure = _filter_latency if query.name == "filter" else _window_latency
                    sample |= measure(engine, rows[: run.pick(2400, N_ROWS)])
            samples.append(sample)

    summary = {
        f"{query.name}, {setup}, against Esper": ratio(
            samples,
            "per_cpu_second",
            {"case": query.name, "setup": setup},
            {"case": query.name, "setup": ESPER},
        )
        for query in QUERIES
        for setup in [*PORTS, DPDK]
    }
    figures = [
        Figure("Efficiency", y="per_cpu_second", unit="events a CPU-second", log_y=True),
        Figure("Median latency", y="p50_us", unit="µs", log_y=True),
        Figure("Polling that met packets", y="busy_percent", unit="% of the thread's cycles"),
    ]
    failures = [
        f"{s['setup']}: the {s['case']} gave wrong output" for s in samples if s.get("wrong")
    ]
    return Result(samples, figures, summary=summary, label="namespaces and DPDK", failures=failures)
