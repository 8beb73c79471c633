"""python -m experiments: each module of this package that has a `command` is an experiment."""

import click

from evs_tools.cli import ModuleGroup


@click.group(cls=ModuleGroup, package="experiments")
def main() -> None:
    """Run one experiment, or all of them, and write a report."""


main(prog_name="python -m experiments")
