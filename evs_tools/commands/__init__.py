"""Subcommands of evs: one module each, exposing a click command named `command`."""
