"""The real inputs."""

from pathlib import Path

from evs_tools import paths
from evs_tools.errors import MissingInput

DATA = paths.PACKAGE.parent.parent / "shared" / "data"


def data_files(glob: str) -> list[Path]:
    """Returns some of the real inputs, which are kept beside the checkout."""
    found = sorted(DATA.glob(glob))
    if not found:
        raise MissingInput(f"the real inputs are not at {DATA}")
    return found
