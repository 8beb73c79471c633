"""python -m evs_tools, which is the evs command."""

from evs_tools.cli import main

main(prog_name="evs")
