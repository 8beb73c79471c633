"""The switch and the controller as daemons, with their files in one state directory."""

import fcntl
import os
import select
import signal
import struct
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evs_tools import process
from evs_tools.build import Build
from evs_tools.errors import EvsError
from evs_tools.process import Arg

OURS = "external_ids:evs=up"
_PATIENCE = 20  # Seconds.
_FLOCK = struct.Struct("hhqqi")


def switch_dir(state: Path) -> Path:
    return state / "switch"


def pid_of(pidfile: Path) -> int | None:
    """Returns the process that holds a pid file locked, so that a stale file misleads no one."""
    try:
        with pidfile.open() as file:
            question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
            kind, *_, pid = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, question))
    except FileNotFoundError:
        return None
    return int(pid) if kind != fcntl.F_UNLCK and pid > 0 else None


def _end(pidfile: Path) -> bool:
    """Ends a daemon, by force if it lingers. Tells whether it was running."""
    if pid := pid_of(pidfile):
        # A daemon removes its pid file before it has let go of its ports.
        with suppress(ProcessLookupError), open(os.pidfd_open(pid)) as handle:
            for number in (signal.SIGTERM, signal.SIGKILL):
                signal.pidfd_send_signal(handle.fileno(), number)
                if select.select([handle], [], [], _PATIENCE)[0]:
                    break
    return bool(pid)


class SwitchDaemons:
    """ovsdb-server and ovs-vswitchd, apart from any other Open vSwitch on the machine."""

    def __init__(self, state: Path) -> None:
        self.rundir = switch_dir(state)
        self._build = Build(self.rundir / "build")  # A link to the build that they run from.

    def tool(self, name: str, *args: Arg) -> str:
        directories = ("OVS_RUNDIR", "OVS_LOGDIR", "OVS_DBDIR", "OVS_SYSCONFDIR")
        env = os.environ | dict.fromkeys(directories, str(self.rundir))
        return process.run(self._build.program(name).resolve(), *args, env=env)

    def vsctl(self, *args: Arg) -> str:
        wait = "--timeout=60" if self.is_running("ovs-vswitchd") else "--no-wait"
        return self.tool("ovs-vsctl", wait, *args)

    def is_running(self, name: str) -> bool:
        return bool(pid_of(self.rundir / f"{name}.pid"))

    def _start(self, name: str, monitor: bool, *args: Arg) -> None:
        options = ["--detach", "--pidfile", "--log-file", "-vconsole:err", "-vsyslog:off"]
        self.tool(name, *options, *(["--monitor"] if monitor else []), *args)

    def is_from(self, build: Build) -> bool:
        return self._build.prefix.resolve() == build.prefix.resolve()

    def start_database(self, build: Build, restart: bool) -> None:
        """Changes to `build` unless ovs-vswitchd is to go on running. It can do without its
        database meanwhile, so with `restart` it is ended last. Its devices stay."""
        self.rundir.mkdir(parents=True, exist_ok=True, mode=0o700)
        if (restart or not self.is_running("ovs-vswitchd")) and not self.is_from(build):
            _end(self.rundir / "ovsdb-server.pid")
            self._build.prefix.unlink(missing_ok=True)
            self._build.prefix.symlink_to(build.prefix)
        if not self.is_running("ovsdb-server"):
            database = self.rundir / "conf.db"
            verb = "convert" if database.exists() else "create"
            self.tool("ovsdb-tool", verb, database, self._build.schema)
            self._start("ovsdb-server", True, database, f"--remote=punix:{self.rundir}/db.sock")
        if restart:
            _end(self.rundir / "ovs-vswitchd.pid")

    def start_switch(self, monitor: bool) -> None:
        if not self.is_running("ovs-vswitchd"):
            self._start("ovs-vswitchd", monitor, "--disable-system")
        self.vsctl("init")

    def ours(self, table: str) -> list[str]:
        """Returns the names of the bridges or interfaces that `evs up` added."""
        return self.vsctl("--bare", "--columns=name", "find", table, OURS).split()

    def stop(self) -> list[str]:
        """Gives the interfaces back. Returns the names of the daemons that were running."""
        stopped = ["ovs-vswitchd"] if self.is_running("ovs-vswitchd") else []
        interfaces = self.ours("Interface") if self.is_running("ovsdb-server") else []
        if interfaces:
            # Only a running switch can remove the devices and XDP programs of one that crashed.
            with suppress(EvsError):
                self.start_switch(monitor=False)
        if self.is_running("ovs-vswitchd"):
            self.tool("ovs-appctl", "--timeout=60", "exit", "--cleanup")
            process.wait_for(lambda: not self.is_running("ovs-vswitchd"), "the switch to stop")
        for name in interfaces:
            with suppress(EvsError):  # It may have been unplugged.
                process.run(
                    process.require("ip", "iproute2"), "link", "set", name, "promisc", "off"
                )
        if _end(self.rundir / "ovsdb-server.pid"):
            stopped.append("ovsdb-server")
        return stopped


class ControllerDaemon:
    def __init__(self, state: Path) -> None:
        self._state = state
        self._pidfile = state / "controller.pid"
        self.log = state / "controller.log"

    def is_running(self) -> bool:
        return bool(pid_of(self._pidfile))

    def start(self, args: Sequence[Arg]) -> None:
        self._state.mkdir(parents=True, exist_ok=True, mode=0o700)
        command = [sys.executable, "-m", "evs_tools", "controller", "--state", self._state, *args]
        with self.log.open("a+") as log:
            start = log.tell()
            child = subprocess.Popen(
                [*map(str, command), "--json"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd="/",
                start_new_session=True,
            )
            assert child.stdout
            if not child.stdout.readline():
                child.wait()
                log.seek(start)
                raise EvsError(log.read().strip().removeprefix("Error: "))

    def stop(self) -> list[str]:
        return ["controller"] if _end(self._pidfile) else []
