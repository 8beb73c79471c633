"""Debian packages that are unpacked into the cache instead of installed, because installing them
would add or upgrade a system service."""

import tempfile
from pathlib import Path

from evs_tools import cache, paths, process


def unpacked(package: str) -> Path:
    """Returns a directory that holds the files of `package`, fetching it with apt if need be.

    This needs no privileges, runs none of the package's scripts and fetches no dependencies."""
    root = paths.cache_dir() / "debs" / package
    if not root.exists():
        with cache.locked(root.parent / ".lock"):
            if not root.exists():
                with tempfile.TemporaryDirectory(dir=root.parent) as scratch:
                    process.run("apt-get", "download", package, cwd=scratch, timeout=None)
                    files = Path(scratch, "files")
                    process.run("dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), files)
                    files.rename(root)
    return root
