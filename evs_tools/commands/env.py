"""evs env"""

import os
import shlex

import click

from evs_tools import traffic
from evs_tools.build import Variant, build
from evs_tools.commands._variant import build_options


@click.command()
@build_options
def command(variant: Variant, source: str | None) -> None:
    """Print shell exports that put the switch's tools first on PATH.

    Use it as: eval "$(evs env)". They include ovs-ctl, evntsrc, evntsink and evntbroker, and are
    built first if need be.
    """
    switch = build(variant, source)
    path = os.pathsep.join([switch.path, *(str(traffic.tool(t).parent) for t in traffic.TOOLS)])
    click.echo(f'export PATH={shlex.quote(path)}:"$PATH"')
    click.echo(f"export OVS_PKGDATADIR={shlex.quote(str(switch.schema.parent))}")
