"""The options that choose a build of the switch."""

from collections.abc import Callable

import click

from evs_tools.build import Variant
from evs_tools.releases import RELEASES

_FLAGS = {
    Variant.THREADS: "The patched switch under TSan.",
    Variant.SANITIZED: "The patched switch under ASan and UBSan.",
    Variant.STOCK: "The unpatched switch.",
    Variant.PATCHED: "The patched switch.  [default]",
}


def build_options(function: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the parameters `variant` and `source`."""
    function = click.option(
        "--source",
        metavar="RELEASE|PATH",
        help=f"Open vSwitch {', '.join(RELEASES)}, or a tarball or directory of one.  "
        "[default: $EVS_OVS_SOURCE, or Debian's]",
    )(function)
    for variant, text in _FLAGS.items():
        flag = click.option(
            f"--{variant}",
            "variant",
            flag_value=variant,
            type=Variant,
            default=Variant.PATCHED,
            help=text,
        )
        function = flag(function)
    return function
