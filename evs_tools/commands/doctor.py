"""evs doctor."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from evs_tools.commands._api import json_option, print_json, with_client
from evs_tools.commands._service import state_option

if TYPE_CHECKING:
    from evs_tools.client import Client

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "red"}
_USUAL_RUNDIRS = (Path("/usr/local/var/run/openvswitch"), Path("/run/openvswitch"))


@click.command(epilog="Exit status: 0 no problem found, 1 problems, 2 bad usage.")
@click.option(
    "--rundir",
    type=click.Path(file_okay=False, path_type=Path),
    envvar="OVS_RUNDIR",
    show_envvar=True,
    help="The directory of the switch's sockets.  [default: that of `evs up`, or a system one]",
)
@state_option
@json_option
@with_client
def command(client: "Client", rundir: Path | None, state: Path, as_json: bool) -> None:
    """Explain what is wrong with a set-up, and how to put it right."""
    from evs_tools.operate import daemons, doctor

    candidates = (daemons.switch_dir(state), *_USUAL_RUNDIRS)
    rundir = rundir or next(filter(Path.is_dir, candidates), None)
    findings = list(doctor.examine(client, rundir))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        for level, what, fix in findings:
            click.echo(f"{click.style(level.ljust(8), _COLOURS[level])} {what}")
            if fix:
                click.echo(f"{'':8} Fix: {fix}")
    raise SystemExit(int(any(finding.level == "problem" for finding in findings)))
