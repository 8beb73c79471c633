"""Naming, locking and pruning of the build cache, which all of a user's checkouts share."""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# An entry used this recently may belong to a run that is still going on.
_GRACE_SECONDS = 3600


def digest(*inputs: str | Path) -> str:
    """Hashes strings, and files by name and content wherever they are."""
    total = hashlib.sha256()
    for item in inputs:
        data = item.name.encode() + item.read_bytes() if isinstance(item, Path) else item.encode()
        total.update(b"%d:" % len(data))
        total.update(data)
    return total.hexdigest()[:16]


def use(entry: Path) -> bool:
    """Returns whether `entry` exists, and if so marks it as just used."""
    with suppress(OSError):
        os.utime(entry)
    return entry.exists()


@contextmanager
def locked(path: Path, waiting: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Holds the lock file `path`, calling `waiting` first if another process has it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            waiting()
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def prune(directory: Path, pattern: str, keep: int) -> None:
    """Removes the directories that match `pattern`, except the `keep` last used, any used in
    the past hour and any that a program is running from."""
    entries = sorted(directory.glob(pattern), key=lambda entry: -entry.stat().st_mtime)
    old = [e for e in entries[keep:] if e.stat().st_mtime < time.time() - _GRACE_SECONDS]
    running = set(_directories_in_use()) if old else set()
    for entry in old:
        if entry not in running:
            shutil.rmtree(entry, ignore_errors=True)


def _directories_in_use() -> Iterator[Path]:
    # Unlike /proc/PID/exe, the command line of another user's process can be read.
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            yield from Path(os.fsdecode((process / "cmdline").read_bytes().split(b"\0")[0])).parents
            yield from (process / "exe").readlink().parents
