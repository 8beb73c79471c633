"""evs build"""

import subprocess

import click

from evs_tools import readers, traffic
from evs_tools.build import Variant, build, compiler_environ, generate, work_tree
from evs_tools.commands._variant import build_options


@click.command()
@build_options
@click.option(
    "--in-tree",
    metavar="COMMAND",
    help="Instead, run a shell command in the up-to-date work tree, such as 'make check'.",
)
def command(variant: Variant, source: str | None, in_tree: str | None) -> None:
    """Build the switch and the traffic tools, and print where the switch is.

    Builds are cached in $EVS_CACHE, by default ~/.cache/evs. Nothing is installed on the system.
    """
    if in_tree:
        with work_tree(variant, source) as tree:
            generate(tree)
            raise SystemExit(subprocess.call(in_tree, shell=True, cwd=tree, env=compiler_environ()))
    switch = build(variant, source)
    for name in traffic.TOOLS:
        traffic.tool(name)
    readers.build_all()
    click.echo(switch.prefix)
