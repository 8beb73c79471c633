"""The time that one controller takes to apply a query to many switches."""

import time

import click

from evs_tools import process
from evs_tools.build import build
from evs_tools.controller import Controller
from experiments.framework import Figure, Result, Run, Sample, estimate, experiment, select
from experiments.rig.usage import cpu_seconds, memory_kb
from experiments.sites_rig import SINK, Sites

TEXT = f"""
CREATE SOURCE TEMP (celsius FLOAT, sensor TEXT) FORMAT EVNT AT '10.1.1.3:9877';
CREATE STREAM out AT '{SINK}:9877';
CREATE STREAM stats AT '{SINK}:9878';
INSERT INTO out SELECT * FROM TEMP WHERE celsius > LIMIT CONSUME;
INSERT INTO stats SELECT sensor, avg(celsius) AS mean FROM TEMP
    GROUP BY sensor, TUMBLE(1 MINUTE) ACROSS SWITCHES;
"""


@experiment("One controller, many switches")
@click.option("--switches", "n", type=click.IntRange(2, 1000), default=200, help="How many.")
def command(run: Run, n: int) -> Result:
    """Seconds from a request until a query is stored and live on every switch of a tree.

    The switches are bridges of one ovs-vswitchd, joined by patch ports with a fanout of 14, each
    with its own OpenFlow connection. They share the machine with the controller. A new query
    includes finding its consumer by ARP. An edit changes a constant."""
    samples: list[Sample] = []
    failures = []
    with Sites(build(), range(1, n + 1), fanout=14) as sites, Controller() as controller:
        api = controller.api
        sites.connect(controller)
        process.wait_for(
            lambda: sum(len(s["link_ports"]) for s in api.get("/network")["switches"]) == 2 * n - 2,
            "every link to be found",
        )
        for round_, _ in run.rounds([None], quick=3, full=9):
            for case, limit in (("new", "80"), ("edit", "90")):
                time.sleep(0.3)
                start = time.monotonic()
                reply = api.call("PUT", "/queries/q", content=TEXT.replace("LIMIT", limit))
                samples.append({"round": round_, "case": case, "seconds": time.monotonic() - start})
                failures += reply["warnings"][:1]
            if (n_live := sum(each["live"] for each in api.get("/queries/q")["switches"])) != n:
                failures.append(f"only {n_live} switches have the query")
            if not round_:
                before = cpu_seconds(controller.pid)
                time.sleep(2)
                after = cpu_seconds(controller.pid)
                megabytes = memory_kb(controller.pid, "VmRSS") * 1024 / 1e6
            api.delete("/queries/q")

    summary: dict[str, object] = {
        f"{case}_seconds": estimate([each["seconds"] for each in select(samples, case=case)])
        for case in ("new", "edit")
    }
    summary |= {"switches": n, "idle_cores": (after - before) / 2, "megabytes": megabytes}
    figure = Figure(f"Applying a query to {n} switches", "seconds", "seconds")
    return Result(samples, [figure], summary, "dummy ports", failures=failures)
