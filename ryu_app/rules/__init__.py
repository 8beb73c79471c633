"""Parses, checks and compiles REST bodies into OpenFlow messages. Needs no switch."""
