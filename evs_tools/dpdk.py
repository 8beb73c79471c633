"""Finds DPDK for Open vSwitch's configure script.

Debian's libdpdk-dev depends on every driver, and through them on rdma-core, udev and exact
versions of systemd and D-Bus. So where it is not installed, the build takes only its headers,
and links to the system's run-time libraries."""

import re
import subprocess
from pathlib import Path

from evs_tools import debs
from evs_tools.errors import EvsError

_LIBRARIES = ("vhost", "ethdev", "meter", "mbuf", "mempool", "ring", "net", "eal")


def configure_arguments() -> list[str]:
    """Returns what configure needs beyond --with-dpdk: nothing if pkg-config knows DPDK."""
    if subprocess.call(["pkg-config", "--exists", "libdpdk"]) == 0:
        return []
    usr = debs.unpacked("libdpdk-dev") / "usr"
    config = next(usr.glob("include/*/dpdk/rte_build_config.h"))
    # For these drivers configure would link libraries that only a static DPDK needs.
    config.write_text(re.sub(r"#define RTE_NET_(PCAP|MLX4|MLX5)\b.*\n", "", config.read_text()))

    links = {link.name: link for link in usr.glob("lib/*/librte_*.so")}
    libs = []
    for name in _LIBRARIES:
        link = links[f"librte_{name}.so"]
        soname = link.readlink().name
        if not Path("/usr/lib", link.parent.name, soname).exists():
            raise EvsError(f"DPDK's {soname} is not installed: run `make build`")
        libs.append(f"-l:{soname}")
    return [
        f"DPDK_CFLAGS=-I{usr}/include/dpdk -I{config.parent} -include rte_config.h",
        f"DPDK_LIBS={' '.join(libs)}",
    ]
