"""Where the C sources are, and where what is built from them goes."""

import os
import pwd
from contextlib import suppress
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


def cached(*parts: str) -> Path:
    """Returns the path of a finished build in the cache, whether or not it exists yet.

    Root also takes what the owner of this installation has built, since it runs that user's code
    anyway. So `sudo evs` builds nothing again, and adds nothing to another's cache."""
    owner = PACKAGE.stat().st_uid
    if owner and not os.geteuid() and not os.environ.get("EVS_CACHE"):
        with suppress(KeyError, OSError):
            return Path(pwd.getpwuid(owner).pw_dir, ".cache/evs", *parts).resolve(strict=True)
    return cache_dir().joinpath(*parts)


def c_files(directory: Path) -> list[Path]:
    """Returns the C sources and headers under `directory`, in a stable order."""
    return sorted(directory.rglob("[!.]*.[ch]"))
