"""Finds DPDK for Open vSwitch's configure script.

Debian's libdpdk-dev depends on every driver, and through them on rdma-core, udev and exact
versions of systemd and D-Bus. So where it is not installed, the build takes only its headers,
and links to the system's run-time libraries."""

import re
import subprocess
import sys
from pathlib import Path

from evs_tools import debs
from evs_tools.errors import EvsError

_LIBRARIES = ("vhost", "ethdev", "meter", "mbuf", "mempool", "ring", "net", "eal")
_PLACES = [
    f"{prefix}/{lib}"
    for prefix in ("/usr", "/usr/local")
    for lib in ("lib", "lib64", "lib/x86_64-linux-gnu")
]


def installed() -> list[str]:
    """Returns the ABI versions of the DPDK libraries on this machine."""
    links = [link for place in _PLACES for link in Path(place).glob("librte_eal.so.??")]
    return sorted({link.suffix[1:] for link in links})


def configure_arguments(abi: int) -> list[str]:
    """Returns what makes configure use DPDK, or nothing if the machine's does not have `abi`."""
    if str(abi) not in installed():
        print(f"Building without DPDK ports, which need DPDK {abi - 1}.11", file=sys.stderr)
        return []
    wanted = [f"libdpdk >= {abi - 1}.11", f"libdpdk < {abi}"]
    if subprocess.call(["pkg-config", "--exists", *wanted]) == 0:
        return ["--with-dpdk=shared"]
    usr = debs.unpacked("libdpdk-dev") / "usr"
    config = next(usr.glob("include/*/dpdk/rte_build_config.h"))
    # For these drivers configure would link libraries that only a static DPDK needs. And Open
    # vSwitch 4.0 does not start unless every bus that is named here has its driver installed.
    unwanted = r"#define RTE_(NET_(PCAP|MLX4|MLX5)|BUS_(?!VDEV)\w+)\b.*\n"
    config.write_text(re.sub(unwanted, "", config.read_text()))

    links = {link.name: link for link in usr.glob("lib/*/librte_*.so")}
    libs = []
    # Logging was part of the EAL until DPDK 23.11.
    for name in (*_LIBRARIES, *(["log"] if "librte_log.so" in links else [])):
        link = links[f"librte_{name}.so"]
        soname = link.readlink().name
        if not Path("/usr/lib", link.parent.name, soname).exists():
            raise EvsError(f"DPDK's {soname} is not installed: run `evs setup`")
        libs.append(f"-l:{soname}")
    return [
        "--with-dpdk=shared",
        f"DPDK_CFLAGS=-I{usr}/include/dpdk -I{config.parent} -include rte_config.h",
        f"DPDK_LIBS={' '.join(libs)}",
    ]
