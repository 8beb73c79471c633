"""evs mininet"""

import os
import re
import runpy
from functools import partial
from pathlib import Path
from typing import Any

import click

from evs_tools.build import Variant, build


@click.command()
@click.option("--topo", default="single,3", show_default=True, help="As mn takes it.")
@click.option(
    "--custom",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A Python file whose dictionary `topos` adds topologies, as for mn.",
)
@click.option(
    "--controller",
    default="evs",
    show_default=True,
    metavar="evs|none|IP:PORT",
    help="A private EVS controller, none, or one that is running.",
)
@click.option("--afxdp", is_flag=True, help="Poll the ports: faster, but it takes a core.")
@click.option("--stock", is_flag=True, help="The unpatched switch.")
def command(topo: str, custom: Path | None, controller: str, afxdp: bool, stock: bool) -> None:
    """Start a Mininet network of EVS switches, and its prompt. Needs root.

    The node c0 reaches the REST API: try `c0 evs health`."""
    from evs_tools.testbeds.mininet import EVSNet

    # isort: split
    from mininet.cli import CLI
    from mininet.link import TCLink
    from mininet.log import setLogLevel

    topology, controllers = _topology(topo, custom), _controller(controller)
    for name in topology.switches():
        topology.nodeInfo(name).setdefault("afxdp", afxdp)
    for _, _, link in topology.links(withInfo=True):
        if link.keys() & {"bw", "delay", "jitter", "loss", "max_queue_size"}:
            link.setdefault("cls", TCLink)

    setLogLevel("output")
    ovs = build(Variant.STOCK if stock else Variant.PATCHED)
    with EVSNet(topology, ovs, controller=controllers, autoSetMacs=True) as net:
        os.environ.update(net.fabric.environ())  # For the prompt's `sh`.
        CLI(net)


def _topology(text: str, custom: Path | None) -> Any:
    from mininet import topo, topolib, util

    known = {
        "minimal": topo.MinimalTopo,
        "single": topo.SingleSwitchTopo,
        "reversed": topo.SingleSwitchReversedTopo,
        "linear": topo.LinearTopo,
        "tree": topolib.TreeTopo,
    }
    if custom:
        known |= runpy.run_path(str(custom)).get("topos", {})
    name, args, keywords = util.splitArgs(text)
    if name not in known:
        raise click.BadParameter(f"{name} is not one of {', '.join(known)}", param_hint="--topo")
    try:
        return known[name](*args, **keywords)
    except TypeError as error:
        raise click.BadParameter(f"{text}: {error}", param_hint="--topo") from error


def _controller(text: str) -> Any:
    from evs_tools.testbeds.mininet import EVSController, ExternalController

    if text in ("evs", "none"):
        return EVSController if text == "evs" else None
    if not re.fullmatch(r"[\w.-]+:[0-9]{1,5}", text):
        raise click.BadParameter(f"{text} is not evs, none or IP:PORT", param_hint="--controller")
    return partial(ExternalController, ip=text)
