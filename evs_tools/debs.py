"""The Debian packages that EVS needs: installed, or else unpacked into the cache where installing
them would add or upgrade a system service."""

import platform
import subprocess
import tempfile
from pathlib import Path

from evs_tools import cache, paths, process
from evs_tools.errors import EvsError

_INSTALLER = ("sh", str(paths.PACKAGE / "install-packages"))


def install(*groups: str) -> None:
    """Installs what is missing of these groups of debian-packages.txt, through sudo if need be."""
    if subprocess.call([*_INSTALLER, *groups]):
        raise EvsError("the Debian packages were not installed")


def require(*groups: str) -> None:
    """Raises an error that says what to do, unless this machine has these groups."""
    try:
        process.run(*_INSTALLER, "--check", *groups)
    except process.CommandError as error:
        raise EvsError(error.stderr.strip()) from None


def unpacked(package: str) -> Path:
    """Returns a directory that holds the files of `package`, fetching it with apt if need be.

    This needs no privileges, runs none of the package's scripts and fetches no dependencies."""
    release = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
    root = paths.cache_dir() / "debs" / release / package
    if not root.exists():
        with cache.locked(root.parent / ".lock"):
            if not root.exists():
                with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
                    _download(package, scratch)
                    files = Path(scratch, "files")
                    process.run("dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), files)
                    files.rename(root)
    return root


def _download(package: str, directory: str) -> None:
    try:
        process.run("apt-get", "download", package, cwd=directory, timeout=None)
    except FileNotFoundError:
        raise EvsError(f"this is not Debian: install the equivalent of {package}") from None
    except process.CommandError as error:
        raise EvsError(
            f"cannot fetch the Debian package {package}; run `sudo apt-get update` and try again:"
            f"\n{error.stderr.strip()}"
        ) from None
