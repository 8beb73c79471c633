"""Testbeds: a source, a broker and a sink around one switch, behind the interface in base.py."""
