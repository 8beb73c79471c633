"""OpenFlow 1.3 on the wire, the connections that carry it, and the os-ken apps."""
