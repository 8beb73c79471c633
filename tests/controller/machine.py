"""A machine to run `evs up` on, in namespaces."""

import os
import select
import signal
import socket

from evs_tools import process
from evs_tools.netns import Namespace
from evs_tools.operate.daemons import pid_of
from tests.controller.rig import EVS

CONTROLLER, SWITCH = "controller.pid", "switch/ovs-vswitchd.pid"


class Machine:
    """A gateway with the interfaces eth1 and eth2, and a host behind each."""

    def __init__(self, stack):
        self.state = stack.enter_context(process.scratch_dir())
        self.netns, *self.hosts = (stack.enter_context(Namespace()) for _ in range(3))
        self.env = os.environ | {"EVS_STATE": str(self.state)}
        self.sockets = []
        for number, host in enumerate(self.hosts, 1):
            self.ip(f"link add eth{number} type veth peer name eth0 netns {host.pid}")
            setup = f"address add 10.9.0.{number}/24 dev eth0\nlink set eth0 up"
            host.run("ip", "-batch", "-", input=setup)
            host.run(process.require("ethtool", "ethtool"), "--offload", "eth0", "tx", "off")
            with host.entered():
                self.sockets.append(stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)))
        self.sockets[1].bind(("", 9877))
        self.sockets[1].settimeout(20)
        stack.callback(self.evs, "down")

    def ip(self, command):
        return self.netns.run("ip", *command.split())

    def evs(self, *args, **options):
        return self.netns.run(*EVS, *args, env=self.env, timeout=None, **options)

    def pid(self, pidfile):
        return pid_of(self.state / pidfile)

    def kill(self, pidfile, number=signal.SIGKILL):
        with open(os.pidfd_open(self.pid(pidfile))) as handle:
            signal.pidfd_send_signal(handle.fileno(), number)
            assert select.select([handle], [], [], 30)[0]

    def first_to_arrive(self, *events):
        for event in events:
            self.sockets[0].sendto(event, ("10.9.0.2", 9877))
        return self.sockets[1].recv(100)
