"""Puts a user's interfaces on a bridge."""

import json
import re
from collections.abc import Sequence

from evs_tools import process
from evs_tools.errors import EvsError
from evs_tools.operate.daemons import OURS, SwitchDaemons
from evs_tools.switch import has_afxdp

_AFXDP_MTU = 1746  # What fits in the switch's 2 KiB frames.
PORT_TYPES = {"afxdp": "afxdp", "afpacket": "system"}


def check_interfaces(bridge: str, names: Sequence[str], force: bool) -> int:
    """Refuses interfaces that do not exist, or that the machine uses. Returns the largest MTU."""
    ip = process.require("ip", "iproute2")
    links = {link.get("ifname"): link for link in json.loads(process.run(ip, "-j", "-d", "addr"))}
    if not re.fullmatch(r"\w[\w.-]{0,14}", bridge, re.ASCII):
        raise EvsError(f"{bridge} cannot name a bridge; use up to 15 letters, digits and dashes")
    if bridge in links and links[bridge].get("linkinfo", {}).get("info_kind") != "tun":
        raise EvsError(f"there is an interface {bridge} already; choose another name with --bridge")
    for name in names:
        if name not in links:
            raise EvsError(f"there is no interface {name}; there are: {', '.join(links)}")
        link = links[name]
        if names.count(name) > 1:
            raise EvsError(f"{name} is given twice")
        if link["link_type"] != "ether":
            raise EvsError(f"{name} is not an Ethernet interface")
        if "master" in link:
            raise EvsError(f"{name} belongs to {link['master']}; take it out of that first")
        addresses = [each["local"] for each in link["addr_info"] if each["scope"] != "link"]
        if addresses and not force:
            raise EvsError(
                f"{name} has the address {addresses[0]}, and this machine would lose its "
                "connections there; move the address to the bridge afterwards, and pass --force"
            )
    return max(int(links[name]["mtu"]) for name in names)


def choose_ports(wanted: str | None, mtu: int) -> str:
    if wanted == "afxdp" and mtu > _AFXDP_MTU:
        raise EvsError(f"AF_XDP ports cannot carry an MTU of {mtu}; use --ports afpacket")
    return wanted or ("afxdp" if has_afxdp() and mtu <= _AFXDP_MTU else "afpacket")


def configure(
    switch: SwitchDaemons, bridge: str, dpid: int, interfaces: Sequence[str], ports: str
) -> None:
    """Makes `interfaces` ports 1, 2, ... of `bridge`. Settings and ports added by hand stay."""
    commands: list[list[str]] = [["init"]]
    commands += [["del-port", name] for name in switch.ours("Interface") if name not in interfaces]
    commands += [["del-br", name] for name in switch.ours("Bridge") if name != bridge]
    settings = ["datapath_type=netdev", f"other_config:datapath-id={dpid:016x}", OURS]
    settings += ["fail_mode=secure"]  # Or a new bridge would forward before it has its rules.
    commands += [["--may-exist", "add-br", bridge], ["set", "Bridge", bridge, *settings]]
    for number, name in enumerate(interfaces, 1):
        settings = [f"type={PORT_TYPES[ports]}", f"ofport_request={number}", OURS]
        commands += [["--may-exist", "add-port", bridge, name]]
        commands += [["set", "Interface", name, *settings]]
        process.run(process.require("ip", "iproute2"), "link", "set", "dev", name, "up")
    switch.vsctl(*(word for command in commands for word in ("--", *command)))


def check_ports(switch: SwitchDaemons, names: Sequence[str]) -> None:
    """Fails if the switch could not open a port, which ovs-vsctl does not."""
    for name in names:
        error = switch.vsctl("get", "Interface", name, "error").strip()
        if error != "[]" or switch.vsctl("get", "Interface", name, "ofport").strip() in (
            "[]",
            "-1",
        ):
            cause = error if error != "[]" else "another switch may be using the userspace datapath"
            raise EvsError(f"cannot open {name}: {cause}; see {switch.rundir}/ovs-vswitchd.log")
