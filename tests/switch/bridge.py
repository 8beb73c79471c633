"""A bridge whose main thread takes whole batches, and that loses no packet."""

import json
import os
import re
import signal
import socket

from evs_tools import frames
from evs_tools.process import wait_for

BURST = 32


def gates(switch, bridge="br0", **arguments):
    request = json.dumps({"command": "gates", **arguments})
    return json.loads(switch.appctl("evs/control", bridge, request))["gates"]


def n_received(stats):
    """Reads the main thread's count from pmd-stats-show, which in 4.0 has other words."""
    return int(re.search(r"(?:packets received|Rx packets): +(\d+)", stats)[1])


def events(*payloads, **options):
    return [frames.udp(f"EVNT,{payload}".encode(), **options) for payload in payloads]


class Bridge:
    """br0 with the ports 1 to 4. Port 1 is a veth, since a dummy port receives one packet at a
    time. The others are dummies that write what they send to a file."""

    def __init__(self, switch):
        self.switch = switch
        self._read = {}
        self._n_sent = 0
        switch.netns.set_ipv6("default", False)
        script = "link add p1 mtu 65100 up type veth peer sender mtu 65100\nlink set sender up"
        switch.netns.run("ip", "-batch", "-", input=script)
        switch.add_bridge("br0", "fail_mode=secure")
        switch.add_port("br0", "p1", 1)
        for number in range(2, 5):
            self.add_port("br0", number)

        with switch.netns.entered():
            self._sender = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._sender.bind(("sender", 0))
        self._control = socket.socket(socket.AF_UNIX)
        self._control.connect(str(switch.rundir / f"ovs-vswitchd.{switch.pid}.ctl"))

    def close(self):
        self._sender.close()
        self._control.close()

    def add_port(self, bridge, number):
        capture = self.switch.rundir / f"p{number}.pcap"
        self.switch.add_port(
            bridge, f"p{number}", number, "type=dummy", f"options:tx_pcap={capture}"
        )
        self._read[number] = frames.PCAP_HEADER_LEN

    def call(self, method, *params):
        """Does what ovs-appctl does, without the cost of a process."""
        self._control.sendall(json.dumps({"method": method, "params": params, "id": 0}).encode())
        reply = b""
        while not reply.endswith(b"}"):
            part = self._control.recv(1 << 20)
            assert part, self.switch.log()[-6000:]
            reply += part
        answer = json.loads(reply)
        assert not answer["error"], answer["error"]
        return answer["result"]

    def ofctl(self, command, *args, bridge="br0", **options):
        """Runs ovs-ofctl, and waits until the datapath follows."""
        output = self.switch.ofctl(*command.split(), bridge, *args, **options)
        self.call("evs/sync", bridge)
        return output

    def add(self, *flows, bridge="br0"):
        self.ofctl("--bundle add-flows", "-", input="\n".join(flows), bridge=bridge)

    def send(self, packets, port=1):
        """Has `port` receive `packets`, and waits until the switch has dealt with them."""
        for start in range(0, len(packets), BURST):
            batch = packets[start : start + BURST]
            if port == 1:
                os.kill(self.switch.pid, signal.SIGSTOP)  # Until the batch is whole.
                for packet in batch:
                    self._sender.send(packet)
                os.kill(self.switch.pid, signal.SIGCONT)
            else:
                self.call("netdev-dummy/receive", f"p{port}", *(p.hex() for p in batch))
            self._n_sent += len(batch)
            wait_for(self._has_received_all, "the switch to take a batch")

    def _has_received_all(self):
        return any(self._n_received() == self._n_sent for _ in range(5))

    def _n_received(self):
        return n_received(self.call("dpif-netdev/pmd-stats-show"))

    def take(self, port=2):
        """Returns the frames that `port` has sent since the last call."""
        data = (self.switch.rundir / f"p{port}.pcap").read_bytes()
        start, self._read[port] = self._read[port], len(data)
        return frames.unpack_records(data, start)

    def payloads(self, port=2):
        """As take(), but returns what events() was given."""
        return [frame[frame.index(b"EVNT,") + 5 :].decode() for frame in self.take(port)]

    def through(self, *payloads):
        """Returns the events that come out of port 2."""
        self.send(events(*payloads))
        return self.payloads()

    def gates(self, **arguments):
        return gates(self.switch, **arguments)

    def datapath_flows(self):
        return [
            f
            for f in self.switch.appctl("dpctl/dump-flows", "--names").splitlines()
            if "actions:" in f
        ]
