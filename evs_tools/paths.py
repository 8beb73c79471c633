"""Where the C sources are, and where what is built from them goes."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent

# A wheel carries ovs-patches/ inside the package; a checkout has it alongside.
_BUNDLED = PACKAGE / "ovs-patches"
PATCHES = _BUNDLED if _BUNDLED.is_dir() else PACKAGE.parent / "ovs-patches"
ENGINE = PATCHES / "engine"
GLUE = PATCHES / "glue"


def cache_dir() -> Path:
    """Returns $EVS_CACHE, by default ~/.cache/evs."""
    return Path(os.environ.get("EVS_CACHE") or platformdirs.user_cache_dir("evs")).resolve()


def c_files(directory: Path) -> list[Path]:
    """Returns the C sources and headers under `directory`, in a stable order."""
    return sorted(directory.rglob("[!.]*.[ch]"))
