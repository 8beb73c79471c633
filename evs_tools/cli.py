"""The evs command. A subcommand's module is imported only when it is used."""

import gc
import importlib
import pkgutil
import signal
from typing import Any

import click

from evs_tools.errors import EvsError


class ModuleGroup(click.Group):
    """A group with a subcommand for each module of a package."""

    def __init__(self, *args: Any, package: str, **kwargs: Any) -> None:
        super().__init__(*args, context_settings={"help_option_names": ["-h", "--help"]}, **kwargs)
        self.package = package

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(importlib.import_module(self.package).__path__)
        return sorted(
            module.name.replace("_", "-")
            for module in modules
            if not module.ispkg and not module.name.startswith("_")
        )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{self.package}.{cmd_name.replace('-', '_')}")
        return getattr(module, "command", None)

    def invoke(self, ctx: click.Context) -> Any:
        # Termination unwinds the stack as Ctrl-C does, so that clean-up runs.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly on this one.
        except OSError as error:
            where = f"{error.filename}: " if error.filename else ""
            raise EvsError(f"{where}{error.strerror or error}") from error


@click.group(cls=ModuleGroup, package="evs_tools.commands")
@click.version_option(package_name="evs")
def main() -> None:
    """Open vSwitch with event processing inside the switch."""
    # Large inputs make millions of objects and no cycles, which the collector would walk often.
    gc.set_threshold(100_000, 50, 100)
