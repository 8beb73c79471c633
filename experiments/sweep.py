"""Time and memory of every interface, at a usual size and at ten times it."""

from random import Random

import click

from evs_tools import process
from experiments.framework import Figure, Result, Run, Sample, experiment, ratio
from experiments.sweeping.jobs import JOBS
from experiments.sweeping.meter import Meter

_SCALES = {"usual": 1, "ten times": 10}
_MEASURES = {
    "seconds": ("Time", "s"),
    "cpu_seconds": ("CPU time", "s"),
    "peak_mb": ("Peak memory", "MB"),
}


def _growth(samples: list[Sample]) -> list[Sample]:
    """Returns the ratio of each measure at the two sizes, for each step that has both."""
    return [
        {"case": case, "setup": title, "growth": ratio(samples, key, large, usual).median}
        for case in dict.fromkeys(s["case"] for s in samples if s["setup"] == "ten times")
        for large, usual in [({"case": case, "setup": s} for s in ("ten times", "usual"))]
        for key, (title, _) in _MEASURES.items()
    ]


@experiment("Every interface at two sizes")
@click.option("--job", "jobs", type=click.Choice(list(JOBS)), multiple=True, help="Only this job.")
@click.option("--seed", type=int, help="Make the inputs from this seed.  [default: a new one]")
def command(run: Run, jobs: tuple[str, ...], seed: int | None) -> Result:
    """Time and peak memory of every interface, at a usual size and at ten times it.

    Each run draws new inputs. A job has a switch of its own, on the dummy datapath, and a
    controller of its own. A command is timed from its start to its end, and a request until its
    reply. CPU time and peak memory are sums over the command, the controller and the switch; of
    `evs replay` and `evs scan`, the peak is that of the largest process."""
    seed = Random().randrange(10**6) if seed is None else seed
    cases = [(n, s) for n in jobs or JOBS for s in _SCALES if JOBS[n].usual or s == "usual"]
    samples: list[Sample] = []
    failures = []
    for round_, (name, scale) in run.rounds(cases, quick=1, full=3):
        job = JOBS[name]
        with process.scratch_dir() as directory:
            meter = Meter(job.usual * _SCALES[scale], Random(f"{seed} {round_}"), directory)
            job.run(meter)
        size = f" ({job.usual:,} {job.unit})" if job.usual else ""
        for sample in meter.samples:
            samples.append(
                sample | {"round": round_, "setup": scale, "case": sample["case"] + size}
            )
        failures += meter.failures

    growth = _growth(samples)
    summary = {
        f"worst_growth_of_{key}": max(found)
        for key, (title, _) in _MEASURES.items()
        if (found := [each["growth"] for each in growth if each["setup"] == title])
    }
    figures = [Figure(title, key, unit, log_y=True) for key, (title, unit) in _MEASURES.items()]
    figures += [Figure("Growth at ten times the size", "growth", "×")] if growth else []
    return Result(samples + growth, figures, summary, notes=[f"Seed: {seed}"], failures=failures)
