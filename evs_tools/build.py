"""Builds Open vSwitch, patched or stock, into the cache.

Each variant has one work tree, so that an edit rebuilds only what it touches. The result is
installed in a directory named after its inputs, and is never changed afterwards."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from evs_tools import cache, debs, dpdk, ovs_tree, paths, process, releases
from evs_tools.errors import EvsError

SANITIZER_FLAGS = (
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
    "-fno-omit-frame-pointer",
)


class Variant(StrEnum):
    PATCHED = "patched"
    STOCK = "stock"
    SANITIZED = "sanitized"  # Patched, under ASan and UBSan, without DPDK.
    THREADS = "threads"  # The same under TSan.


# The state directories stay apart from those of a packaged Open vSwitch.
_COMMON = ("--localstatedir=/usr/local/var", "--sysconfdir=/usr/local/etc", "--enable-afxdp")
_OPTIMISED = (*_COMMON, "--enable-Werror")  # With DPDK too, where the machine's fits the release.
_CONFIGURE = {
    Variant.PATCHED: _OPTIMISED,
    Variant.STOCK: _OPTIMISED,
    # No -Werror: the instrumentation makes GCC warn about sound code in Open vSwitch.
    Variant.SANITIZED: (*_COMMON, f"CFLAGS=-g -O1 {' '.join(SANITIZER_FLAGS)}"),
    Variant.THREADS: (*_COMMON, "CFLAGS=-g -O1 -fsanitize=thread -Wno-tsan"),
}

# Installs the programs and their data, without the libraries, tests and manuals.
_MAKEFILE = """\
include Makefile
evs-generate: $(BUILT_SOURCES)
evs-install: install-binPROGRAMS install-sbinPROGRAMS install-binSCRIPTS install-pkgdataDATA \\
    install-scriptsSCRIPTS install-scriptsDATA
"""
# Generated files that hold the installation's path.
_HOLD_PREFIX = ("lib/dirs.c", "utilities/ovs-lib", "utilities/ovs-ctl")


@dataclass(frozen=True)
class Build:
    """An installed Open vSwitch."""

    prefix: Path
    variant: Variant = Variant.PATCHED

    @property
    def has_dpdk(self) -> bool:
        return "DPDK" in process.run(self.program("ovs-vswitchd"), "--version")

    def require_dpdk(self) -> None:
        if not self.has_dpdk:
            raise EvsError(
                "this build of the switch has no DPDK: the machine's does not fit its release of "
                "Open vSwitch. Build the release that this Debian carries, or use AF_XDP ports"
            )

    @property
    def schema(self) -> Path:
        return self.prefix / "share/openvswitch/vswitch.ovsschema"

    @property
    def path(self) -> str:
        """The directories of its programs and of ovs-ctl, as a part of PATH."""
        parts = ("bin", "sbin", "share/openvswitch/scripts")
        return os.pathsep.join(str(self.prefix / part) for part in parts)

    def program(self, name: str) -> Path:
        """Returns the path of a program such as "ovs-ofctl"."""
        if not (found := shutil.which(name, path=self.path)):
            raise EvsError(f"{self.prefix} has no {name}")
        return Path(found)

    def environ(self) -> dict[str, str]:
        """Returns our environment with this build's programs first on PATH."""
        return {**os.environ, "PATH": f"{self.path}{os.pathsep}{os.environ['PATH']}"}


def build(variant: Variant = Variant.PATCHED, source: str | Path | None = None) -> Build:
    """Returns the build of today's sources, making it first if the cache lacks it.

    `source` is that of Open vSwitch, as for releases.locate()."""
    source = releases.locate(source)
    prefix = _prefix(variant, source)
    if not cache.use(prefix):
        with _locked_tree(variant, source) as tree:
            prefix = _prefix(variant, source)  # The sources may have changed while we waited.
            if not prefix.exists():
                _prepare(tree, variant, source)
                _install(tree, prefix, f"Compiling the {variant} switch")
                cache.prune(prefix.parent, f"{variant}-*", keep=3)
    return Build(prefix, variant)


@contextmanager
def work_tree(
    variant: Variant = Variant.PATCHED, source: str | Path | None = None
) -> Iterator[Path]:
    """Yields the variant's work tree: locked, configured, and holding today's sources."""
    source = releases.locate(source)
    with _locked_tree(variant, source) as tree:
        _prepare(tree, variant, source)
        yield tree


def generate(tree: Path, *settings: str) -> None:
    """Makes the generated headers of a work tree, without which nothing in it compiles."""
    _step(tree, "Generating sources", *_make(), *settings, "evs-generate")


def compiler_environ() -> dict[str, str]:
    """Returns the environment to compile in: with ccache, where that is installed."""
    environ = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "CFLAGS", "CC")}
    return {**environ, "PATH": f"/usr/lib/ccache{os.pathsep}{environ['PATH']}"}


def _key(variant: Variant, source: Path) -> str:
    """Returns a digest of what a work tree is configured from."""
    return cache.digest(releases.fingerprint(source), *_CONFIGURE[variant], *dpdk.installed())


def _prefix(variant: Variant, source: Path) -> Path:
    ours = [] if variant is Variant.STOCK else ovs_tree.inputs()
    key = cache.digest(_key(variant, source), _MAKEFILE, *ours)
    return paths.cached("switch", f"{variant}-{key}")


@contextmanager
def _locked_tree(variant: Variant, source: Path) -> Iterator[Path]:
    debs.require("build/switch", "build/tools")
    tree = paths.cache_dir() / "work" / f"{variant}-{_key(variant, source)}"

    def waiting() -> None:
        print(f"Waiting for another build in {tree}", file=sys.stderr)

    with cache.locked(tree.with_suffix(".lock"), waiting):
        yield tree


def _prepare(tree: Path, variant: Variant, source: Path) -> None:
    ovs_tree.update(tree, source, patched=variant is not Variant.STOCK)
    makefile = tree / "evs.mk"
    if not makefile.exists():
        found = []
        if _CONFIGURE[variant] is _OPTIMISED:
            found = dpdk.configure_arguments(releases.find(ovs_tree.release_of(tree)).dpdk_abi)
        _step(tree, f"Preparing the {variant} switch", "./boot.sh")
        _step(tree, "Configuring it", "./configure", *_CONFIGURE[variant], *found)
    makefile.write_text(_MAKEFILE)


def _make() -> list[str]:
    return [
        "make",
        "-s",
        "LIBTOOLFLAGS=--silent",
        "-f",
        "evs.mk",
        f"-j{len(os.sched_getaffinity(0))}",
    ]


def _install(tree: Path, prefix: Path, title: str) -> None:
    for name in _HOLD_PREFIX:
        (tree / name).unlink(missing_ok=True)
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=prefix.parent) as stage:
        generate(tree, f"prefix={prefix}")
        _step(tree, title, *_make(), f"prefix={prefix}", f"DESTDIR={stage}", "evs-install")
        staged = Path(stage + str(prefix))
        shutil.rmtree(staged / "lib")  # Static libraries, which automake installs regardless.
        staged.rename(prefix)


def _step(tree: Path, title: str, *argv: str) -> None:
    """Runs one step of a build behind a progress line. Its output goes to a log."""
    from evs_tools.progress import working  # Slow to import, and a cached build needs none.

    log = tree.with_suffix(".log")
    with working(title), log.open("w") as output:
        status = subprocess.call(
            argv, cwd=tree, env=compiler_environ(), stdout=output, stderr=subprocess.STDOUT
        )
    if status:
        tail = log.read_text(errors="replace").splitlines()[-40:]
        raise EvsError("\n".join([f"{title} failed. The end of {log}:", *tail]))
