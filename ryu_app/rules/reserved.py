"""The kinds of number for which OpenFlow reserves some values, and names them."""

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.rules.values import unsigned


def named(prefix: str, *names: str) -> dict[str, int]:
    """Maps names of OpenFlow's reserved numbers, with and without their prefix, to the numbers."""
    return {start + name: getattr(ofp, prefix + name) for start in ("", prefix) for name in names}


PORTS = named("OFPP_", "IN_PORT", "TABLE", "NORMAL", "FLOOD", "ALL", "CONTROLLER", "LOCAL", "ANY")
PORT = unsigned(32, PORTS)
TABLE = unsigned(8, named("OFPTT_", "MAX", "ALL"))
GROUP = unsigned(32, named("OFPG_", "MAX", "ALL", "ANY"))
METER = unsigned(32, named("OFPM_", "MAX", "SLOWPATH", "CONTROLLER", "ALL"))
QUEUE = unsigned(32, named("OFPQ_", "ALL"))
