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

from evs_tools import cache, dpdk, ovs_tree, paths, process
from evs_tools.errors import EvsError

DEBIAN_SOURCE = Path("/usr/src/openvswitch/openvswitch.tar.gz")
SANITIZER_FLAGS = (
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
    "-fno-omit-frame-pointer",
)


class Variant(StrEnum):
    PATCHED = "patched"
    STOCK = "stock"
    SANITIZED = "sanitized"  # Patched, under ASan and UBSan, without DPDK and AF_XDP.
    THREADS = "threads"  # The same under TSan.


# The state directories stay apart from those of a packaged Open vSwitch.
_COMMON = ("--localstatedir=/usr/local/var", "--sysconfdir=/usr/local/etc")
_OPTIMISED = ("--enable-Werror", *_COMMON, "--with-dpdk=shared", "--enable-afxdp")
_CONFIGURE = {
    Variant.PATCHED: _OPTIMISED,
    Variant.STOCK: _OPTIMISED,
    # No -Werror: the instrumentation makes GCC warn about sound code in Open vSwitch.
    Variant.SANITIZED: (*_COMMON, "--disable-afxdp", f"CFLAGS=-g -O1 {' '.join(SANITIZER_FLAGS)}"),
    Variant.THREADS: (*_COMMON, "--disable-afxdp", "CFLAGS=-g -O1 -fsanitize=thread -Wno-tsan"),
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

_PROGRAMS = {"gcc": "gcc", "make": "make", "patch": "patch", "pkg-config": "pkgconf"}
_PROGRAMS |= {"autoreconf": "autoconf", "automake": "automake", "libtoolize": "libtool"}


@dataclass(frozen=True)
class Build:
    """An installed Open vSwitch."""

    prefix: Path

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


def build(variant: Variant = Variant.PATCHED, source: Path | None = None) -> Build:
    """Returns the build of today's sources, making it first if the cache lacks it.

    `source` is a tarball of Open vSwitch: by default $EVS_OVS_SOURCE, or else Debian's."""
    tarball = _tarball(source)
    prefix = _prefix(variant, tarball)
    if not cache.use(prefix):
        with _locked_tree(variant, tarball) as tree:
            prefix = _prefix(variant, tarball)  # The sources may have changed while we waited.
            if not prefix.exists():
                _prepare(tree, variant, tarball)
                _install(tree, prefix, f"Compiling the {variant} switch")
                cache.prune(prefix.parent, f"{variant}-*", keep=3)
    return Build(prefix)


@contextmanager
def work_tree(variant: Variant = Variant.PATCHED, source: Path | None = None) -> Iterator[Path]:
    """Yields the variant's work tree: locked, configured, and holding today's sources."""
    tarball = _tarball(source)
    with _locked_tree(variant, tarball) as tree:
        _prepare(tree, variant, tarball)
        yield tree


def generate(tree: Path, *settings: str) -> None:
    """Makes the generated headers of a work tree, without which nothing in it compiles."""
    _step(tree, "Generating sources", *_make(), *settings, "evs-generate")


def compiler_environ() -> dict[str, str]:
    """Returns the environment to compile in: with ccache, where that is installed."""
    environ = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "CFLAGS", "CC")}
    return {**environ, "PATH": f"/usr/lib/ccache{os.pathsep}{environ['PATH']}"}


def _tarball(source: Path | None) -> Path:
    tarball = source or Path(os.environ.get("EVS_OVS_SOURCE") or DEBIAN_SOURCE)
    if not tarball.is_file():
        raise EvsError(
            f"no Open vSwitch source at {tarball}: run `make build`, install the Debian package "
            "openvswitch-source, or name a release tarball with --source or EVS_OVS_SOURCE"
        )
    return tarball.resolve()


def _prefix(variant: Variant, tarball: Path) -> Path:
    ours = [] if variant is Variant.STOCK else ovs_tree.inputs()
    key = cache.digest(tarball, *_CONFIGURE[variant], _MAKEFILE, *ours)
    return paths.cache_dir() / "switch" / f"{variant}-{key}"


@contextmanager
def _locked_tree(variant: Variant, tarball: Path) -> Iterator[Path]:
    tree = paths.cache_dir() / "work" / f"{variant}-{cache.digest(tarball, *_CONFIGURE[variant])}"

    def waiting() -> None:
        print(f"Waiting for another build in {tree}", file=sys.stderr)

    with cache.locked(tree.with_suffix(".lock"), waiting):
        yield tree


def _prepare(tree: Path, variant: Variant, tarball: Path) -> None:
    for program, package in _PROGRAMS.items():
        process.require(program, package)
    ovs_tree.update(tree, tarball, patched=variant is not Variant.STOCK)
    makefile = tree / "evs.mk"
    if not makefile.exists():
        found = dpdk.configure_arguments() if _CONFIGURE[variant] is _OPTIMISED else []
        _step(tree, f"Preparing the {variant} switch", "./boot.sh")
        _step(tree, "Configuring it", "./configure", *_CONFIGURE[variant], *found)
    makefile.write_text(_MAKEFILE)


def _make() -> list[str]:
    return ["make", "-f", "evs.mk", f"-j{len(os.sched_getaffinity(0))}"]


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
        lines = log.read_text(errors="replace").splitlines()
        noise = ("libtool: ", "/bin/bash ", "/bin/sh ", "depbase=", "mv -f ", "gcc ", "checking ")
        tail = [line for line in lines if not line.startswith(noise)][-40:]
        raise EvsError("\n".join([f"{title} failed. The end of {log}:", *tail]))
