"""A controller, a switch and the tools, under caps on memory and time."""

import json
import re
import resource
from contextlib import contextmanager

import pytest

from evs_tools import process
from evs_tools.client import Rejected
from evs_tools.process import CommandError
from experiments.rig import usage
from tests.controller.rig import DPID, EVS, rule

SETS = f"/switches/{DPID}/patterns"
SOURCE = "CREATE SOURCE s (x FLOAT, t TEXT) FORMAT EVNT AT '10.1.1.3:9';"
STREAM = "CREATE STREAM o AT '10.1.1.1:9';"

# CPU-seconds, and bytes beyond what a process has already.
REFUSING = 10, 1 << 30
TAKING = 150, 4 << 30


def _cap(pid, seconds, memory):
    used = usage.cpu_seconds(pid)
    held = usage.memory_kb(pid, "VmData") << 10
    resource.prlimit(pid, resource.RLIMIT_CPU, (int(used) + 1 + seconds, resource.RLIM_INFINITY))
    resource.prlimit(pid, resource.RLIMIT_DATA, (held + memory, resource.RLIM_INFINITY))


def mentions(message, figure):
    return re.search(rf"(?<![\w,]){re.escape(figure)}(?!,?\w)", message)


class Lab:
    """`rig` has a controller, and `datapath` is a switch on a clock that the test sets."""

    def __init__(self, rig, datapath, directory):
        self.rig, self.api, self.datapath, self._directory = rig, rig.api, datapath, directory
        rig.switch.appctl("netdev-dummy/ip4addr", "p1", "10.1.1.1/24")  # It answers ARP.

    def cap(self, caps):
        self._caps = caps
        for pid in self.rig.controller.pid, self.rig.switch.pid, self.datapath.switch.pid:
            _cap(pid, *caps)

    def reset(self):
        """Leaves one of each thing that a refused request could replace."""
        self.cap(TAKING)
        for name in (each["name"] for each in self.api.get("/queries") if each["name"] != "q"):
            self.api.delete(f"/queries/{name}")
        for name in (each["name"] for each in self.api.get(SETS) if each["name"] != "s"):
            self.api.delete(f"{SETS}/{name}")
        for name in self.api.get("/network")["groups"]:
            self.api.delete(f"/network/groups/{name}")
        self.api.delete(f"/stats/flowentry/clear/{DPID}")
        self.query("DROP FROM s WHERE x < -273")
        self.patterns("needle")
        self.flows(rule({"in_port": 1}))

    def _holdings(self):
        stored = [self.api.get(path) for path in ("/queries", SETS, "/network")]
        stored += self.api.get("/queries/q")["text"], self.api.get("/switches")[0]["rules"]
        objects = self.rig.switch.appctl("evs/control", "br0", '{"command": "object/list"}')
        return stored, objects, self.rig.switch.ofctl("dump-aggregate", "br0").split()[-1]

    @contextmanager
    def refusing(self, says, status=400):
        """The block has to be refused, quickly and in few words, and to change nothing."""
        before = self._holdings()
        self.cap(REFUSING)
        with pytest.raises((Rejected, CommandError)) as caught:
            yield
        self.cap(TAKING)
        error = caught.value
        if isinstance(error, Rejected):
            message = str(error)
            assert error.status == status, message
        else:
            message = error.stderr
            assert error.returncode in (1, 2), message
        assert mentions(message, says), message
        assert len(message) < 600 and "Traceback" not in message
        assert self._holdings() == before

    def flows(self, body, command="add"):
        content = body if isinstance(body, str) else json.dumps(body)
        return self.api.call("POST", f"/stats/flowentry/{command}", content=content)

    def query(self, text, head=SOURCE, name="q", **options):
        return self.api.call("PUT", f"/queries/{name}", content=head + text, params=options)

    def patterns(self, text, name="s"):
        return self.api.call("PUT", f"{SETS}/{name}", content=text)

    def file(self, text="", size=None):
        """With `size`, zero bytes follow the text."""
        with (path := self._directory / "file").open("w") as file:
            file.write(text)
            file.truncate(size)
        return path

    def run(self, *argv):
        seconds, memory = self._caps
        return process.run("prlimit", f"--cpu={seconds}", f"--data={memory}", *argv, timeout=None)

    def evs(self, *args):
        return self.run("env", f"EVS_URL={self.api.url}", *EVS, *args)
