"""Many switches with dummy ports: bridges of one ovs-vswitchd, which needs no privileges."""

import json
import os
import socket
import struct
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Self

from evs_tools import frames, process
from evs_tools.build import Build
from evs_tools.controller import Controller
from evs_tools.errors import EvsError
from evs_tools.switch import DUMMY, Switch

HOST, LISTENER = 1, 1000  # Each switch's OpenFlow ports to a sender and to a receiver.
UPLINK = 2  # To its parent. Those to its children follow.
SINK = "10.1.1.1"  # In a tree, a host on switch 1 that answers ARP.

_RECORD = struct.Struct("!QII")
_ANSWER_ARP = (
    f"arp,arp_op=1,arp_tpa={SINK},actions=move:eth_src->eth_dst,mod_dl_src:02:00:00:00:01:01,"
    "load:2->arp_op,move:arp_sha->arp_tha,move:arp_spa->arp_tpa,"
    f"set_field:02:00:00:00:01:01->arp_sha,set_field:{SINK}->arp_spa,in_port"
)


def _port(bridge: str, name: str, number: int, *settings: str) -> list[str]:
    interface = ["set", "Interface", name, f"ofport_request={number}", *settings]
    return ["--", "add-port", bridge, name, "--", *interface]


def _bridge(name: str, *settings: str) -> list[str]:
    fixed = "datapath_type=netdev", "fail_mode=secure"
    return ["--", "add-br", name, "--", "set", "Bridge", name, *fixed, *settings]


def _link(one: str, port: int, other: str, other_port: int = UPLINK) -> list[str]:
    there, back = f"{one}-{other}", f"{other}-{one}"
    return [
        *_port(one, there, port, "type=patch", f"options:peer={back}"),
        *_port(other, back, other_port, "type=patch", f"options:peer={there}"),
    ]


class Sites:
    """Runs the switches `dpids`. With a `fanout`, patch ports join them in a tree."""

    def __init__(self, build: Build, dpids: Sequence[int], fanout: int = 0) -> None:
        self.switch = Switch(build, args=DUMMY)
        self.dpids, self._fanout = dpids, fanout

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            rundir = stack.enter_context(self.switch).rundir
            self.switch.vsctl(*self._layout())
            if self._fanout:
                self.switch.ofctl("add-flow", "sink", _ANSWER_ARP)
            self._outputs = {
                dpid: stack.enter_context((rundir / f"{dpid}.pcap").open("rb", buffering=0))
                for dpid in self.dpids
            }
            self._files = {dpid: os.memfd_create("data") for dpid in self.dpids}
            for dpid in self.dpids:
                stack.callback(os.close, self._files[dpid])
                self._outputs[dpid].seek(frames.PCAP_HEADER_LEN)
            self._dial()
            stack.callback(lambda: self._socket.close())
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _dial(self) -> None:
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(str(self.switch.rundir / f"ovs-vswitchd.{self.switch.pid}.ctl"))

    def restart(self) -> None:
        """Kills ovs-vswitchd and starts it again. Frames that `sent` has not returned are lost."""
        self._socket.close()
        self.switch.stop(kill=True)
        self.switch.start()
        self._dial()
        for output in self._outputs.values():
            output.seek(0, os.SEEK_END)

    def _layout(self) -> list[str]:
        words = []
        for index, dpid in enumerate(self.dpids):
            capture = f"options:tx_pcap={self.switch.rundir}/{dpid}.pcap"
            words += _bridge(f"s{dpid}", f"other-config:datapath-id={dpid:016x}")
            words += _port(f"s{dpid}", f"h{dpid}", HOST, "type=dummy")
            words += _port(f"s{dpid}", f"l{dpid}", LISTENER, "type=dummy", capture)
            if self._fanout and index:
                parent, place = divmod(index - 1, self._fanout)
                words += _link(f"s{self.dpids[parent]}", UPLINK + 1 + place, f"s{dpid}")
        if self._fanout:
            words += _bridge("sink") + _link(f"s{self.dpids[0]}", UPLINK, "sink")
        return words

    def link(self, one: str, port: int, other: str, other_port: int) -> None:
        """Joins two bridges, at these OpenFlow ports."""
        self.switch.vsctl(*_link(one, port, other, other_port))

    def add_plain(self, name: str) -> None:
        """Adds a learning switch that no controller knows, with a host's port."""
        self.switch.vsctl(*_bridge(name), *_port(name, f"h{name}", HOST, "type=dummy"))
        self.switch.ofctl("add-flow", name, "actions=normal")

    def connect(self, controller: Controller, dpids: Sequence[int] = ()) -> None:
        """Connects some of the switches, by default all, and waits until they take rules."""
        words = []
        settings = f'target="{controller.target}"', "connection_mode=out-of-band"
        for dpid in (dpids := dpids or self.dpids):
            words += ["--", f"--id=@{dpid}", "create", "Controller", *settings, "max_backoff=1000"]
            words += ["--", "set", "Bridge", f"s{dpid}", f"controller=@{dpid}"]
        self.switch.vsctl(*words)
        process.wait_for(
            lambda: set(dpids) <= set(controller.api.get("/stats/switches")), "the switches"
        )

    def _call(self, method: str, calls: Sequence[Sequence[str]]) -> list[str]:
        """Runs an ovs-appctl command once for each of `calls`, without a process for each."""
        requests = (json.dumps({"id": 0, "method": method, "params": each}) for each in calls)
        self._socket.sendall("".join(requests).encode())
        replies: list[Any] = []
        decoder, text = json.JSONDecoder(), ""
        while len(replies) < len(calls):
            if not (more := self._socket.recv(1 << 20)):
                raise EvsError("the switch has gone")
            text += more.decode()
            try:
                while text:
                    reply, end = decoder.raw_decode(text)
                    replies.append(reply)
                    text = text[end:]
            except json.JSONDecodeError:
                continue
        for error in filter(None, (reply["error"] for reply in replies)):
            raise EvsError(f"the switch refused {method}: {error}")
        return [reply["result"] for reply in replies]

    def control(
        self, requests: Mapping[int, Mapping[str, Any]], data: Mapping[int, bytes] = {}
    ) -> dict[int, Any]:
        """Runs a control command on each of some switches, and returns the answers."""
        calls = []
        for dpid, request in requests.items():
            calls.append([f"s{dpid}", json.dumps(request)])
            if dpid in data:
                os.ftruncate(file := self._files[dpid], len(data[dpid]))
                os.pwrite(file, data[dpid], 0)
                calls[-1].append(f"/proc/{os.getpid()}/fd/{file}")
        return dict(zip(requests, map(json.loads, self._call("evs/control", calls)), strict=True))

    def replay(self, time: int, packets: Mapping[int, Sequence[bytes]]) -> None:
        """Sets the clock of all, in nanoseconds, and has some receive frames from their hosts."""
        data = {
            dpid: b"".join(_RECORD.pack(time, HOST, len(frame)) + frame for frame in own)
            for dpid, own in packets.items()
        } or {self.dpids[0]: _RECORD.pack(time, 0, 0)}
        self.control({dpid: {"command": "replay"} for dpid in data}, data)

    def receive(self, dpid: int | str, frame: bytes) -> None:
        """Has a switch receive a frame from its host, on the real clock."""
        self._call("netdev-dummy/receive", [[f"h{dpid}", frame.hex()]])

    def sent(self) -> list[tuple[int, bytes]]:
        """Returns each frame that a receiver has got since the last call, with its switch."""
        return [
            (dpid, frame)
            for dpid, output in self._outputs.items()
            if (data := output.read())
            for frame in frames.unpack_records(data, 0)
        ]
