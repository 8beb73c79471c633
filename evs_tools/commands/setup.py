"""evs setup"""

import click

from evs_tools import debs
from evs_tools.commands import build


@click.command()
@click.option("--mininet", is_flag=True, help="Also install Mininet, for `evs mininet`.")
@click.option("--guests", is_flag=True, help="Also install QEMU, for the guests' testbed.")
@click.pass_context
def command(context: click.Context, /, **testbeds: bool) -> None:
    """Install the Debian packages that EVS needs, and build the switch.

    It calls sudo if a package is missing. It never starts, restarts or replaces a service."""
    debs.install("build", *(f"test/{name}" for name, wanted in testbeds.items() if wanted))
    context.invoke(build.command)
