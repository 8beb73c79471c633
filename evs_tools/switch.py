"""A private Open vSwitch, which shares nothing with any other on the machine."""

import re
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from evs_tools import paths, process
from evs_tools.build import Build, Variant
from evs_tools.errors import EvsError
from evs_tools.netns import Namespace
from evs_tools.process import Arg

# Arguments for a switch that needs no privileges: every datapath and port is a dummy.
DUMMY = ("--enable-dummy=override",)

# other_config that starts DPDK without hugepages or PCI devices.
DPDK_NO_HUGEPAGES = {
    "dpdk-init": "true",
    "dpdk-extra": "--no-huge --legacy-mem -m 2048 --no-pci --no-shconf --no-telemetry",
}

# For ovs-vswitchd alone, since Open vSwitch's tools do not free their memory before they exit.
_SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=1",
    "TSAN_OPTIONS": f"suppressions='{paths.PACKAGE}/stock-races.txt'",
}


def has_afxdp() -> bool:
    """Returns whether the kernel lets us open AF_XDP sockets."""
    try:
        socket.socket(44, socket.SOCK_RAW).close()  # Python has no name for it.
    except OSError:
        return False
    return True


class Switch:
    """Runs ovsdb-server and ovs-vswitchd for the length of a `with` block.

    Their sockets, database and logs are in `rundir`. ovs-vswitchd runs in `netns` if one is
    given, with the extra arguments `args` and the extra environment `env`. It never touches the
    kernel's datapath. Leaving the block raises an error if it has crashed, or if a sanitizer has
    found a leak or a race."""

    def __init__(
        self,
        build: Build,
        *,
        netns: Namespace | None = None,
        args: Sequence[str] = (),
        other_config: Mapping[str, Arg] | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.build = build
        self.netns = netns
        self._args = args
        self._other_config = other_config or {}
        self._env = env or {}
        self._vswitchd: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.rundir = stack.enter_context(process.scratch_dir())
            directories = ("OVS_RUNDIR", "OVS_LOGDIR", "OVS_DBDIR", "OVS_SYSCONFDIR")
            self.env = self.build.environ() | dict.fromkeys(directories, str(self.rundir))
            self.env["RUNTIME_DIRECTORY"] = str(self.rundir)  # DPDK's.
            self.env |= {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "report_bugs=0"}
            self.env |= self._env

            database, remote = self.rundir / "conf.db", self.rundir / "db.sock"
            self.tool("ovsdb-tool", "create", database, self.build.schema)
            server = self._daemon("ovsdb-server", [], database, f"--remote=punix:{remote}")
            stack.callback(process.stop, server)
            self._await_control_socket("ovsdb-server", server)
            settings = [f'other_config:{k}="{v}"' for k, v in self._other_config.items()]
            init = ["--", "set", "Open_vSwitch", ".", *settings] if settings else []
            self.vsctl("--no-wait", "init", *init)

            stack.callback(self.stop)
            self.start()
            stack.callback(self._check_sanitizers)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def start(self) -> None:
        """Starts ovs-vswitchd, and returns once it has applied the database."""
        assert not self._vswitchd
        prefix = self.netns.prefix if self.netns else []
        self._vswitchd = self._daemon("ovs-vswitchd", prefix, "--disable-system", *self._args)
        self._await_control_socket("ovs-vswitchd", self._vswitchd)
        # ovs-vsctl waits for ovs-vswitchd only after a change.
        self.vsctl("set", "Open_vSwitch", ".", f"external_ids:started={time.monotonic_ns()}")

    def stop(self, kill: bool = False) -> None:
        """Stops ovs-vswitchd, with SIGKILL if `kill`. The database stays."""
        vswitchd, self._vswitchd = self._vswitchd, None
        if not vswitchd:
            return
        crashed = vswitchd.poll()
        if kill:
            vswitchd.kill()
        process.stop(vswitchd)
        if crashed:
            raise self._died("ovs-vswitchd", crashed)

    @property
    def is_instrumented(self) -> bool:
        return self.build.variant in (Variant.SANITIZED, Variant.THREADS)

    def _check_sanitizers(self) -> None:
        """They set the exit status only if ovs-vswitchd exits, which on a signal it does not."""
        if self.is_instrumented and self._is_running():
            with suppress(EvsError):  # It may be on its way out already.
                self.appctl("exit", "--cleanup")
            process.wait_for(lambda: not self._is_running(), "ovs-vswitchd to exit", 120)

    def _is_running(self) -> bool:
        return bool(self._vswitchd and self._vswitchd.poll() is None)

    def restart(self, kill: bool = False) -> None:
        """Restarts ovs-vswitchd. Bridges and ports come back; flows do not."""
        self.stop(kill)
        self.start()

    @property
    def pid(self) -> int:
        """The process ID of ovs-vswitchd."""
        assert self._vswitchd
        return self._vswitchd.pid

    def log(self, daemon: str = "ovs-vswitchd") -> str:
        """Returns what `daemon` has logged, sanitizer reports included."""
        return self._log_file(daemon).read_text(errors="replace")

    def tool(self, name: str, *args: Arg, **options: Any) -> str:
        """Runs one of the build's programs against this switch, as process.run() does."""
        return process.run(self.build.program(name), *args, env=self.env, **options)

    def vsctl(self, *args: Arg, **options: Any) -> str:
        return self.tool("ovs-vsctl", "--timeout=60", *args, **options)

    def ofctl(self, *args: Arg, **options: Any) -> str:
        return self.tool("ovs-ofctl", *args, **options)

    def appctl(self, *args: Arg, **options: Any) -> str:
        return self.tool("ovs-appctl", *args, **options)

    def add_bridge(self, name: str = "br0", *settings: str) -> None:
        """Adds a bridge on the userspace datapath, with `settings` such as "fail_mode=secure"."""
        self.vsctl("add-br", name, "--", "set", "Bridge", name, "datapath_type=netdev", *settings)

    def add_port(self, bridge: str, name: str, number: int, *settings: str) -> None:
        """Adds OpenFlow port `number`, with Interface `settings` such as "type=dummy".

        Unlike ovs-vsctl, this fails if the switch cannot open the port."""
        interface = ["set", "Interface", name, f"ofport_request={number}", *settings]
        self.vsctl("add-port", bridge, name, "--", *interface)
        if (error := self.vsctl("get", "Interface", name, "error").strip()) != "[]":
            self.vsctl("del-port", name)
            raise EvsError(f"cannot add port {name}: {error}")

    def _log_file(self, daemon: str) -> Path:
        return self.rundir / f"{daemon}.log"

    def _daemon(self, name: str, prefix: Sequence[str], *args: Arg) -> subprocess.Popen[bytes]:
        argv = [self.build.program(name), "--pidfile", "-vsyslog:off", "-vconsole:info", *args]
        env = (
            self.env | _SANITIZER_OPTIONS | dict(self._env) if name == "ovs-vswitchd" else self.env
        )
        with self._log_file(name).open("a") as log:
            return process.spawn(*prefix, *argv, env=env, stdout=log, stderr=log)

    def _await_control_socket(self, name: str, daemon: subprocess.Popen[bytes]) -> None:
        control = self.rundir / f"{name}.{daemon.pid}.ctl"
        process.wait_for(lambda: control.exists() or daemon.poll() is not None, f"{name} to start")
        if daemon.returncode is not None:
            raise self._died(name, daemon.returncode)

    def _died(self, name: str, status: int) -> EvsError:
        log = self.log(name)
        report = re.search(r"^.*(: \w+Sanitizer|runtime error):", log, re.MULTILINE)
        tail = log[report.start() :].splitlines() if report else log.splitlines()[-60:]
        return EvsError("\n".join([f"{name} died with status {status}. Its log ends:", *tail]))
