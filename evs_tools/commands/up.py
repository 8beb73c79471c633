"""evs up."""

from contextlib import ExitStack
from pathlib import Path

import click

from evs_tools.commands._api import FILE, json_option, print_json, read_dpid, read_token
from evs_tools.commands._service import gateway_option, listen_option, openflow_option, state_option
from ryu_app.config import Address, Gateway


def _reachable(address: Address) -> Address:
    return address._replace(
        host={"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address.host, address.host)
    )


@click.command()
@click.argument("interfaces", nargs=-1, required=True)
@click.option("--bridge", "name", default="evs0", show_default=True, help="The bridge's name.")
@click.option(
    "--dpid", default="1", show_default=True, callback=read_dpid, metavar="ID", help="Its ID."
)
@click.option(
    "--ports",
    type=click.Choice(["afxdp", "afpacket"]),
    help="How packets are read.  [default: afxdp, if the kernel and the MTU allow]",
)
@click.option("--busy-poll", is_flag=True, help="Spend a whole core for the lowest latency.")
@click.option("--force", is_flag=True, help="Take interfaces that have IP addresses.")
@click.option("--restart", is_flag=True, help="Restart what is running, as after an upgrade.")
@click.option(
    "--supervised",
    is_flag=True,
    help="Start only the switch, and leave restarts and the controller to a service manager.",
)
@listen_option
@openflow_option
@state_option
@gateway_option
@click.option("--token-file", type=FILE, envvar="EVS_TOKEN_FILE", help="The REST API's token.")
@json_option
def command(
    interfaces: tuple[str, ...],
    name: str,
    dpid: int,
    ports: str | None,
    busy_poll: bool,
    force: bool,
    restart: bool,
    supervised: bool,
    listen: Address,
    openflow: Address,
    state: Path,
    gateways: tuple[Gateway, ...],
    token_file: Path | None,
    as_json: bool,
) -> None:
    """Start the switch on INTERFACES, and its controller.

    The interfaces become ports 1, 2 and so on of a bridge that forwards as an ordinary switch
    does, under the rules stored earlier. Run it again to change them, or to start a part that
    has stopped. `evs down` ends it."""
    from evs_tools import process
    from evs_tools.build import build
    from evs_tools.client import Client
    from evs_tools.controller import controller_settings
    from evs_tools.operate import bridge
    from evs_tools.operate.daemons import ControllerDaemon, SwitchDaemons

    process.require_root("the switch")
    if not dpid:
        raise click.BadParameter("a datapath ID cannot be 0", param_hint="--dpid")
    token = read_token(token_file)
    ports = bridge.choose_ports(ports, bridge.check_interfaces(name, interfaces, force))
    built = build()
    url = f"http://{_reachable(listen)}"
    switch, controller = SwitchDaemons(state), ControllerDaemon(state)

    with ExitStack() as undo:
        if not supervised and (restart or not controller.is_running()):
            if not controller.stop():
                undo.callback(controller.stop)
            options = [f"--listen={listen}", f"--openflow={openflow}"]
            options += [f"--gateway={gateway}" for gateway in gateways]
            options += [f"--token-file={token_file.resolve()}"] if token_file else []
            controller.start(options)
        if not switch.is_running("ovs-vswitchd"):
            undo.callback(switch.stop)
        switch.start_database(built, restart)
        bridge.configure(switch, name, dpid, interfaces, ports)
        sleep = f"other_config:pmd-maxsleep={0 if busy_poll else 50}"
        target = f"tcp:{_reachable(openflow)}"
        switch.vsctl(*controller_settings(name, target), "--", "set", "Open_vSwitch", ".", sleep)
        switch.start_switch(monitor=not supervised)
        bridge.check_ports(switch, [name, *interfaces])
        if not supervised:
            with Client(url, token) as client:
                process.wait_for(
                    lambda: dpid in client.get("/stats/switches"),
                    f"the switch to connect; see {controller.log}",
                )
        undo.pop_all()

    if not switch.is_from(built):
        click.echo("The running switch is another build; replace it with --restart", err=True)
    numbers = {interface: number for number, interface in enumerate(interfaces, 1)}
    if as_json:
        facts = {"bridge": name, "dpid": dpid, "ports": numbers, "port_type": ports}
        print_json(facts | {"rest": None if supervised else url, "rundir": str(switch.rundir)})
        return
    listing = ", ".join(f"{number} {interface}" for interface, number in numbers.items())
    click.echo(f"Bridge {name} is up, with dpid {dpid} and {ports} ports: {listing}")
    if not supervised:
        click.echo(f"REST is on {url}")
    click.echo(f'For ovs-vsctl and ovs-ofctl: eval "$(evs env)"; export OVS_RUNDIR={switch.rundir}')
