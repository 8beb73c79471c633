"""Real hosts around a switch and its controller."""

import socket
from contextlib import ExitStack, contextmanager, suppress

from evs_tools import traffic
from evs_tools.controller import Controller
from evs_tools.testbeds.base import DPID, EVENT_PORT
from evs_tools.testbeds.hosts import ROLES
from evs_tools.testbeds.namespaces import NamespaceTestbed
from tests.controller.rig import reset


class Network:
    """Each host listens on the event port."""

    def __init__(self, testbed, controller, stack):
        self.testbed, self.controller, self.api = testbed, controller, controller.api
        self.sockets = {}
        for role, namespace in testbed.namespaces.items():
            with namespace.entered():
                each = stack.enter_context(socket.socket(socket.AF_INET6, socket.SOCK_DGRAM))
            each.bind(("::", EVENT_PORT))
            self.sockets[role] = each

    def ip(self, role, *commands):
        self.testbed.namespaces[role].run("ip", "-batch", "-", input="\n".join(commands))

    def add(self, body):
        return self.api.send("POST", "/stats/flowentry/add", json=body)

    def reset(self):
        reset(self.api, DPID)

    def send(self, sender, address, events):
        """Sends events, such as "TEMP,80", and returns those that each host received."""
        received = {}
        for at in range(0, len(events), 50):
            for event in events[at : at + 50]:
                self._send(sender, address, f"EVNT,{event}")
            # What is not an event passes every rule, and comes after the events on its path.
            for role in ROLES:
                if role != sender:
                    self._send(sender, role.ip, "end")
                    if arrived := self._drain(role):
                        received.setdefault(role, []).extend(arrived)
        return received

    def _send(self, sender, address, text):
        mapped = address if ":" in address else f"::ffff:{address}"
        self.sockets[sender].sendto(text.encode(), (mapped, EVENT_PORT))

    def _drain(self, role):
        listener, texts = self.sockets[role], []
        listener.settimeout(20)
        while (text := listener.recv(2000).decode()) != "end":
            texts.append(text)
        # The switch may put one flow's packets ahead of another's, within a batch.
        listener.settimeout(0.02)
        with suppress(TimeoutError):
            while True:
                texts.append(listener.recv(2000).decode())
        return [text.removeprefix("EVNT,") for text in texts]


@contextmanager
def make_network(build, *args):
    with ExitStack() as stack:
        testbed = stack.enter_context(NamespaceTestbed(build, "afpacket"))
        controller = stack.enter_context(Controller(*args, netns=testbed.netns))
        controller.attach(testbed.switch)
        traffic.introduce(testbed)
        yield Network(testbed, controller, stack)
        assert "Traceback" not in controller.log(), controller.log()
