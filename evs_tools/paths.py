"""Where the C sources are, and where what is built from them goes."""

import os
from pathlib import Path

import platformdirs

PACKAGE = Path(__file__).resolve().parent


def bundled(name: str) -> Path:
    """Returns a top-level directory of the checkout, which a wheel carries inside the package."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


PATCHES = bundled("ovs-patches")
ENGINE = PATCHES / "engine"
GLUE = PATCHES / "glue"


def cache_dir() -> Path:
    """Returns $EVS_CACHE, by default ~/.cache/evs."""
    return Path(os.environ.get("EVS_CACHE") or platformdirs.user_cache_dir("evs")).resolve()


def c_files(directory: Path) -> list[Path]:
    """Returns the C sources and headers under `directory`, in a stable order."""
    return sorted(directory.rglob("[!.]*.[ch]"))
