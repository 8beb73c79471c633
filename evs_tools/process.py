"""Child processes and scratch directories that cannot outlive this process."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from evs_tools.errors import EvsError

Arg = str | int | float | Path
T = TypeVar("T")

# The kernel sends the parent-death signal when the *thread* that forked ends, so one
# long-lived thread does all the forking.
_forker = ThreadPoolExecutor(1, "forker")


class CommandError(EvsError):
    """A command that exited with a failure."""

    def __init__(self, argv: Sequence[Arg], returncode: int, stderr: str) -> None:
        command = shlex.join(map(str, argv))
        shown = command if len(command) <= 200 else f"{command[:200]}..."
        super().__init__(f"`{shown}` exited with status {returncode}:\n{stderr.strip()}")
        self.returncode = returncode
        self.stderr = stderr


def run(*argv: Arg, timeout: float | None = 120, **options: Any) -> str:
    """Runs a command to its end and returns its output, or raises CommandError.

    `options` are those of subprocess.run(), such as `input`, `env` and `cwd`."""
    try:
        done = subprocess.run(
            [str(arg) for arg in argv],
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=timeout,
            check=False,
            **options,
        )
    except subprocess.TimeoutExpired as error:
        raise EvsError(str(error)) from error
    if done.returncode:
        raise CommandError(argv, done.returncode, done.stderr or done.stdout)
    return str(done.stdout)


def spawn(*argv: Arg, **options: Any) -> subprocess.Popen[Any]:
    """Starts a command that the kernel kills if this process dies, even by SIGKILL.

    It is out of reach of the terminal's Ctrl-C, so that its owner stops it in good order.
    `options` are those of subprocess.Popen."""
    command = ["setpriv", "--pdeathsig", "KILL", "--", *map(str, argv)]
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True, **options}
    return _forker.submit(lambda: subprocess.Popen(command, **options)).result()


def stop(child: subprocess.Popen[Any], timeout: float = 10) -> int:
    """Terminates `child`, kills it if it lingers, and returns its exit status."""
    child.terminate()
    try:
        return child.wait(timeout)
    except subprocess.TimeoutExpired:
        child.kill()
        return child.wait()


@contextmanager
def running(*argv: Arg, **options: Any) -> Iterator[subprocess.Popen[Any]]:
    """Runs a command, as spawn() does, for the length of a `with` block."""
    with spawn(*argv, **options) as child:
        try:
            yield child
        finally:
            stop(child)


def wait_for(condition: Callable[[], T | None], what: str, timeout: float = 30) -> T:
    """Polls `condition` and returns its first true result. `what` names it in the error."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise EvsError(f"waited {timeout:g} s in vain for {what}")
        time.sleep(pause)
        pause = min(pause * 1.3, 0.05)
    return result


@contextmanager
def scratch_dir() -> Iterator[Path]:
    """Yields a private directory that is removed afterwards, even if this process is killed."""
    path = Path(tempfile.mkdtemp(prefix="evs-"))
    # The janitor's read returns when our end of the pipe closes, which our death also does.
    # The pause lets our children die first.
    script = 'read -r _; sleep 0.2; rm -rf -- "$0"'
    with subprocess.Popen(
        ["sh", "-c", script, path], stdin=subprocess.PIPE, start_new_session=True
    ) as janitor:
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)
            janitor.kill()


def require_root(who: str) -> None:
    """Raises an error unless we are root. `who` names what needs it, such as "the switch"."""
    if os.geteuid():
        # By its whole path, because sudo does not search the caller's PATH.
        if Path(sys.argv[0]).name == "evs":
            again = [os.path.abspath(sys.argv[0]), *sys.argv[1:]]
        else:
            again = [sys.executable, *sys.orig_argv[1:]]
        raise EvsError(f"{who} needs root; run: sudo {shlex.join(again)}")


def require(program: str, package: str) -> str:
    """Returns the path of `program`, or raises an error that names its Debian `package`."""
    path = shutil.which(program) or shutil.which(program, path="/usr/sbin:/sbin")
    if not path:
        cure = f"sudo apt-get install --no-install-recommends {package}"
        raise EvsError(f"{program} is not installed; run: {cure}")
    return path
