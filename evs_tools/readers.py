"""Builds the C programs that read captures."""

from collections.abc import Sequence
from pathlib import Path

from evs_tools import debs, paths
from evs_tools.cc import compile_c

_SCAN = paths.PACKAGE / "scan"


def compile_reader(
    name: str, sources: Sequence[Path], *, libs: Sequence[str] = (), sanitize: bool = False
) -> Path:
    """Builds a program that reads captures through capture.h."""
    # Installing libpcap's headers would install D-Bus's too.
    have_headers = Path("/usr/include/pcap/pcap.h").exists()
    headers = [] if have_headers else [debs.unpacked("libpcap0.8-dev") / "usr/include"]
    return compile_c(
        name,
        [*sources, _SCAN / "capture.c"],
        includes=[_SCAN, *headers],
        libs=[*libs, "-l:libpcap.so.0.8"],
        sanitize=sanitize,
    )


def scan(sanitize: bool = False) -> Path:
    return compile_reader("scan", [_SCAN / "scan.c"], sanitize=sanitize)


def records() -> Path:
    return compile_reader("records", [paths.PACKAGE / "replay/records.c"])


def build_all() -> None:
    scan()
    records()
