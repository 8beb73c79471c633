"""The options that choose a build of the switch."""

from collections.abc import Callable
from pathlib import Path

import click

from evs_tools.build import Variant


def build_options(function: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the parameters `stock`, `sanitized` and `source`."""
    function = click.option(
        "--source",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A release tarball of Open vSwitch.  [default: $EVS_OVS_SOURCE, or Debian's]",
    )(function)
    function = click.option(
        "--sanitized", is_flag=True, help="The patched switch under ASan and UBSan."
    )(function)
    return click.option("--stock", is_flag=True, help="The unpatched switch.")(function)


def chosen_variant(stock: bool, sanitized: bool) -> Variant:
    if stock and sanitized:
        raise click.UsageError("--stock and --sanitized exclude each other")
    return Variant.STOCK if stock else Variant.SANITIZED if sanitized else Variant.PATCHED
