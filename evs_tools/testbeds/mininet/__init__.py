"""EVS in Mininet: EVSSwitch and EVSController for any network, and EVSNet, which uses both."""

from evs_tools.testbeds.mininet import _debian  # noqa: F401
from evs_tools.testbeds.mininet.fabric import Fabric
from evs_tools.testbeds.mininet.net import EVSNet
from evs_tools.testbeds.mininet.nodes import EVSController, EVSSwitch, ExternalController

__all__ = ["EVSController", "EVSNet", "EVSSwitch", "ExternalController", "Fabric"]
