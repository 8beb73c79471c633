"""The releases of Open vSwitch that EVS has patches for, and where their source comes from."""

import os
import platform
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from evs_tools import cache, paths, process
from evs_tools.errors import EvsError

_PACKAGE = "openvswitch-source"
_INSTALLED = Path("/usr/src/openvswitch")
_HOOKS = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")


@dataclass(frozen=True)
class Release:
    suite: str  # The Debian release that carries it.
    dpdk_abi: int  # It works with only one DPDK: 22.11 has the ABI 23.


RELEASES = {
    "3.1": Release("bookworm", 23),
    "3.5": Release("trixie", 25),
    "4.0": Release("forky", 26),
}


def find(number: str) -> Release:
    """Returns the release with a number such as "3.1"."""
    if number not in RELEASES:
        raise EvsError(
            f"EVS has no patches for Open vSwitch {number} (supported: {', '.join(RELEASES)}); "
            "name a supported release, or its tarball, with --source or EVS_OVS_SOURCE"
        )
    return RELEASES[number]


def locate(source: str | Path | None = None) -> Path:
    """Returns the tarball or directory for `source`, which is that or a release's number.

    The default is $EVS_OVS_SOURCE, or else what this Debian has installed."""
    source = str(source or os.environ.get("EVS_OVS_SOURCE") or _INSTALLED)
    path = Path(source)
    if re.fullmatch(r"\d+\.\d+", source):
        suite = find(source).suite
        is_ours = suite == platform.freedesktop_os_release().get("VERSION_CODENAME")
        path = _INSTALLED if is_ours else _fetched(source, suite)
    if not path.exists():
        raise EvsError(
            f"no Open vSwitch source at {path}: run `evs setup`, which installs the Debian package "
            f"{_PACKAGE}, or name a release or its tarball with --source or EVS_OVS_SOURCE"
        )
    packed = path / "openvswitch.tar.gz"  # Debian 12's package holds only this.
    return (packed if packed.exists() else path).resolve()


def fingerprint(source: Path) -> str:
    """Returns a digest that changes when the tarball or directory `source` does."""
    if source.is_file():
        return cache.digest(source)
    files = [os.path.join(top, name) for top, _, names in os.walk(source) for name in names]
    return cache.digest(*(f"{file} {os.lstat(file).st_mtime_ns}" for file in sorted(files)))


def _fetched(number: str, suite: str) -> Path:
    path = paths.cached("sources", number)
    if not path.exists():
        with (
            cache.locked(path.with_name(".lock")),
            tempfile.TemporaryDirectory(dir=path.parent) as scratch,
        ):
            try:
                if not path.exists():
                    _download(number, suite, Path(scratch)).rename(path)
            except (process.CommandError, FileNotFoundError, StopIteration) as error:
                raise EvsError(
                    f"cannot get Open vSwitch {number} from Debian {suite}; download its release "
                    f"tarball, and name that with --source or EVS_OVS_SOURCE\n{error}".strip()
                ) from None
    return path


def _download(number: str, suite: str, scratch: Path) -> Path:
    """Takes the package from this machine's mirror. apt checks the signatures, with package lists
    of its own, so that the machine's stay as they are."""
    mirrors = process.run("apt-get", "indextargets", "--format=$(REPO_URI)", "Label: Debian")
    (scratch / "sources.list").write_text(f"deb {next(iter(mirrors.split()))} {suite} main\n")
    (scratch / "lists/partial").mkdir(parents=True)
    settings = {
        "Dir::Etc::SourceList": scratch / "sources.list",
        "Dir::Etc::SourceParts": "/dev/null",
        "Dir::State::Lists": scratch / "lists",
        "Dir::Cache": scratch,
        "Acquire::Languages": "none",
    }
    lines = [f'{name} "{value}";' for name, value in settings.items()]
    lines += [f"#clear APT::Update::{hook};" for hook in _HOOKS]
    (scratch / "apt.conf").write_text("\n".join(lines) + "\n")
    apt = ["apt-get", "--config-file", str(scratch / "apt.conf")]
    process.run(*apt, "--error-on=any", "update", timeout=None)
    process.run(*apt, "download", f"{_PACKAGE}/{suite}", cwd=scratch, timeout=None)
    package = next(scratch.glob(f"{_PACKAGE}_{number}.*.deb"))
    process.run("dpkg-deb", "--extract", package, scratch / "files")
    return Path(f"{scratch}/files{_INSTALLED}")
