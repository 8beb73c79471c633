import click

from evs_tools.build import Variant, build
from evs_tools.errors import EvsError
from tests.soak import ports
from tests.soak.board import MAX_LANES
from tests.soak.soak import Soak

_BUILDS = [Variant.PATCHED, Variant.SANITIZED, Variant.THREADS]


@click.command(context_settings={"show_default": True})
@click.option("--seconds", default=1800, type=click.IntRange(10))
@click.option("--build", "name", default="patched", type=click.Choice([*map(str, _BUILDS)]))
@click.option(
    "--ports",
    "kind",
    type=click.Choice(list(ports.KINDS)),
    help="[default: memif, or afxdp with a build that has no DPDK]",
)
@click.option("--threads", default=2, type=click.IntRange(1, MAX_LANES), help="That forward.")
@click.option("--seed", default=1, help="Chooses the changes.")
def main(seconds, name, kind, threads, seed):
    """Soaks a switch and a controller in events and changes, and checks every verdict."""
    try:
        built = build(Variant(name))
        if kind == "memif":
            built.require_dpdk()
        kind = kind or ("memif" if built.has_dpdk else "afxdp")
        soak = Soak(built, kind, threads, seed).run(seconds)
    except EvsError as error:
        raise click.ClickException(str(error)) from None
    click.echo("\n".join(soak.lines))
    if soak.findings:
        raise click.ClickException("".join(f"\n[{check}] {why}" for check, why in soak.findings))
    click.echo("All checks passed")


main()
