"""The evs command, the switch build, the testbeds and the traffic tools."""
