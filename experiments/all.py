"""python -m experiments all"""

from pathlib import Path

import click

from evs_tools.errors import MissingInput
from evs_tools.progress import console
from experiments.framework import output
from experiments.framework.command import Experiment, common_options, conclude
from experiments.rig.sweep import testbed_option


@click.command()
@testbed_option
@click.option("--skip", multiple=True, metavar="NAME", help="Leave out this experiment.")
@common_options
@click.pass_context
def command(
    ctx: click.Context,
    testbed: str,
    skip: tuple[str, ...],
    full: bool,
    rounds: int | None,
    as_json: bool,
    directory: Path,
) -> None:
    """Run every experiment. One that fails does not stop the others."""
    group = ctx.find_root().command
    assert isinstance(group, click.Group)
    commands = (group.get_command(ctx, name) for name in group.list_commands(ctx))
    experiments = {c.name: c for c in commands if isinstance(c, Experiment)}
    if unknown := set(skip) - experiments.keys():
        raise click.UsageError(f"no experiment is called {', '.join(sorted(unknown))}")

    records, failures = {}, []
    for name in sorted(experiments.keys() - set(skip), key=lambda n: (n != "redirect", n)):
        options = experiments[name].make_context(name, []).params
        options |= {"full": full, "rounds": rounds, "directory": directory}
        if "testbed" in options:
            options["testbed"] = testbed
        del options["as_json"]
        try:
            records[name] = record = experiments[name].measure(**options)
        except MissingInput as error:
            console.print(f"Skipped {name}: {error.message}")
            continue
        except click.ClickException as error:
            failures.append(f"{name}: {error.message}")
            continue
        failures += [f"{name}: {failure}" for failure in record["failures"]]
        if not as_json:
            output.show(record)
    if as_json:
        output.print_json(records)
    conclude(directory, failures)
