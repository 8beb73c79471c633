"""evs env"""

import shlex
from pathlib import Path

import click

from evs_tools.build import build
from evs_tools.commands._variant import build_options, chosen_variant


@click.command()
@build_options
def command(stock: bool, sanitized: bool, source: Path | None) -> None:
    """Print shell exports that put the switch's tools first on PATH.

    Use it as: eval "$(evs env)". The switch is built first if need be.
    """
    switch = build(chosen_variant(stock, sanitized), source)
    click.echo(f'export PATH={shlex.quote(switch.path)}:"$PATH"')
    click.echo(f"export OVS_PKGDATADIR={shlex.quote(str(switch.schema.parent))}")
