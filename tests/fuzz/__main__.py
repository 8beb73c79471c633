import math
import os

import click

from evs_tools import paths
from evs_tools.errors import EvsError
from tests.fuzz import runner


def cpu_of_children():
    return sum(os.times()[2:4])


@click.command()
@click.argument("targets", nargs=-1, type=click.Choice(runner.TARGETS))
@click.option(
    "--seconds", default=600, show_default=True, type=click.IntRange(1), help="Of CPU, for each."
)
def main(targets, seconds):
    """Fuzzes TARGETS, or all of them. Each goes on from the inputs that it has found before."""
    for target in targets or runner.TARGETS:
        runner.build(target)
        corpus, before = paths.cache_dir() / "fuzz" / target, cpu_of_children()
        n_runs = 0
        # libFuzzer counts time by the clock, which on a busy machine is far less work.
        while (cpu := cpu_of_children() - before) < seconds:
            # A short round would do little but run the corpus again.
            round_ = max(math.ceil(seconds - cpu), seconds // 5)
            try:
                n_runs += runner.fuzz(target, corpus, f"-max_total_time={round_}")
            except EvsError as error:
                raise click.ClickException(str(error)) from None
        click.echo(f"{target}: {n_runs:,} inputs in {cpu:.0f} s of CPU, no failure")


main()
