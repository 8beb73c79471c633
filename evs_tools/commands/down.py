"""evs down."""

from pathlib import Path

import click

from evs_tools.commands._api import json_option, print_json
from evs_tools.commands._service import state_option


@click.command()
@state_option
@json_option
def command(state: Path, as_json: bool) -> None:
    """Stop what `evs up` started.

    The interfaces are given back. Stored rules stay, for the next `evs up`."""
    from evs_tools.operate.daemons import ControllerDaemon, SwitchDaemons

    stopped = SwitchDaemons(state).stop() + ControllerDaemon(state).stop()
    if as_json:
        print_json({"stopped": stopped})
    else:
        click.echo(f"Stopped {', '.join(stopped)}" if stopped else f"Nothing runs from {state}")
