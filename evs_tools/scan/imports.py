"""Keeps the imports of large pattern files, since one file tends to scan many captures."""

import hashlib
import pickle
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from evs_tools import cache, paths
from ryu_app.patterns import files
from ryu_app.patterns.signature import PatternSet

_SMALL = 1 << 18  # Bytes that are imported in no time.


def import_set(data: bytes, **options: Any) -> PatternSet:
    """Does what files.read_set() does."""
    if len(data) < _SMALL:
        return files.read_set(data, **options)
    importer = sorted(Path(files.__file__).parent.glob("*.py"))
    key = cache.digest(hashlib.sha256(data).hexdigest(), repr(options), sys.version, *importer)
    entry = paths.cache_dir() / "patterns" / key
    with suppress(OSError, EOFError, pickle.UnpicklingError):
        cache.use(entry)
        kept: PatternSet = pickle.loads((entry / "set").read_bytes())
        return kept

    imported = files.read_set(data, **options)
    with suppress(OSError):  # It only saves time.
        entry.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=entry, delete=False) as partial:
            pickle.dump(imported, partial)
        Path(partial.name).rename(entry / "set")
        cache.prune(entry.parent, "*", keep=8)
    return imported
