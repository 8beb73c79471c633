"""Three guests around a switch that polls their vhost-user ports."""

import time
from contextlib import ExitStack

from evs_tools.build import Build
from evs_tools.switch import Switch
from evs_tools.testbeds.base import BRIDGE, BRIDGE_SETTINGS, Testbed, polling_config
from evs_tools.testbeds.guests import machine
from evs_tools.testbeds.guests.agent import GuestHost
from evs_tools.testbeds.guests.qemu import Guest
from evs_tools.testbeds.hosts import ROLES, Role
from evs_tools.testbeds.namespaces import quiet_namespace


class GuestTestbed(Testbed):
    """QEMU guests on DPDK vhost-user ports, with KVM and hugepages where those work.

    With `idle_sleep`, the thread that polls the ports sleeps while there is no traffic."""

    round_trip = True
    guests: dict[Role, Guest]

    def __init__(self, build: Build, idle_sleep: bool = False) -> None:
        build.require_dpdk()
        self._build = build
        self._idle_sleep = idle_sleep
        self.machine = machine.best()
        self.label = self.machine.label
        if not self.machine.kvm:
            self.rate = 1000

    def _start(self, stack: ExitStack) -> None:
        self.netns = quiet_namespace(stack)
        self.guests = {
            role: stack.enter_context(Guest(self.machine, f"{role.name} guest", vhost_user=True))
            for role in ROLES
        }
        config = self._dpdk_config() | polling_config(self._idle_sleep)
        self.switch = stack.enter_context(
            Switch(self._build, netns=self.netns, other_config=config)
        )
        self.switch.add_bridge(BRIDGE, *BRIDGE_SETTINGS)
        for role, guest in self.guests.items():
            path = f'options:vhost-server-path="{guest.vhost_socket()}"'
            self.switch.add_port(BRIDGE, role.name, role.number, "type=dpdkvhostuserclient", path)

        self.hosts = {role: GuestHost(role, guest.agent) for role, guest in self.guests.items()}
        joining = []
        for role, guest in self.guests.items():
            guest.wait_until_ready()
            identity = (role.name, role.mac, f"{role.ip}/24", int(time.time()))
            joining.append(self.hosts[role].start("join", *identity))
        for job in joining:
            job.wait()
        for role in ROLES:
            self.switch.vsctl("wait-until", "Interface", role.name, "link_state=up")

    def _dpdk_config(self) -> dict[str, str]:
        memory = "--in-memory" if self.machine.hugepages else "--no-huge --legacy-mem --no-shconf"
        return {
            "dpdk-init": "true",
            "dpdk-extra": f"{memory} -m {machine.SWITCH_MB} --no-pci --no-telemetry",
            "per-port-memory": "true",  # The shared pool takes 800 MB, and time to fill.
        }
