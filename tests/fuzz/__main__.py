import os

import click

from evs_tools import paths
from evs_tools.errors import EvsError
from tests.fuzz import runner


@click.command()
@click.argument("targets", nargs=-1, type=click.Choice(runner.TARGETS))
@click.option("--seconds", default=600, show_default=True, type=click.IntRange(1), help="For each.")
def main(targets, seconds):
    """Fuzzes TARGETS, or all of them. Each goes on from the inputs that it has found before."""
    for target in targets or runner.TARGETS:
        runner.build(target)
        corpus, before = paths.cache_dir() / "fuzz" / target, sum(os.times()[2:4])
        try:
            n_runs = runner.fuzz(target, corpus, f"-max_total_time={seconds}")
        except EvsError as error:
            raise click.ClickException(str(error)) from None
        cpu = sum(os.times()[2:4]) - before
        click.echo(f"{target}: {n_runs:,} inputs in {seconds} s ({cpu:.0f} s of CPU), no failure")


main()
