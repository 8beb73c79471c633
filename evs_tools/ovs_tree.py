"""Keeps a work tree of Open vSwitch equal to its source plus, optionally, EVS."""

import re
import shutil
import tempfile
from pathlib import Path

from evs_tools import paths, process, releases
from evs_tools.errors import EvsError

# Lists the files of a work tree that may differ from the source's.
_CHANGED = ".evs-changed"


def inputs() -> list[Path]:
    """Returns every file of ours that can go into a patched tree."""
    series = sorted([*paths.PATCHES.glob("*/series"), *paths.PATCHES.glob("*/*.patch")])
    return [*series, *_sources()]


def update(tree: Path, source: Path, patched: bool) -> None:
    """Creates or updates `tree`. Files that stay the same keep their times, for make."""
    if tree.exists() and not patched:
        return
    with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
        fresh = Path(scratch, "ovs")
        _unpack(source, fresh)
        if not (version := release_of(fresh)):
            raise EvsError(f"{source} is not the source of Open vSwitch")
        releases.find(version)
        if patched:
            changed = _apply_series(fresh, version) | _add_sources(fresh, version)
            (fresh / _CHANGED).write_text("\n".join(changed))
        if tree.exists():
            _copy_changes(fresh, tree)
        else:
            fresh.rename(tree)


def _sources() -> list[Path]:
    files = [*paths.ENGINE.rglob("[!.]*"), *paths.GLUE.rglob("[!.]*")]
    return sorted(file for file in files if file.is_file())


def release_of(tree: Path) -> str:
    """Returns the number of the release in `tree`, such as "3.1", or "" if it holds none."""
    configure = tree / "configure.ac"
    text = configure.read_text() if configure.exists() else ""
    found = re.search(r"AC_INIT\(\[?openvswitch\]?, *\[?(\d+\.\d+)", text)
    return found[1] if found else ""


def _unpack(source: Path, target: Path) -> None:
    if source.is_dir():
        shutil.copytree(source, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    else:
        target.mkdir()
        process.run("tar", "-xf", source, "-C", target, "--strip-components=1", "--no-same-owner")


def _apply_series(tree: Path, version: str) -> set[str]:
    """Applies the patches for `version` and returns the files that they touch."""
    series = paths.PATCHES / version / "series"
    touched: set[str] = set()
    for name in re.findall(r"^[ \t]*([^#\s]+)", series.read_text(), re.MULTILINE):
        patch = series.parent / name
        options = ["-p1", "--batch", "--forward", "--fuzz=0", "--no-backup-if-mismatch"]
        process.run("patch", *options, "-d", tree, "-i", patch)
        touched.update(re.findall(r"^(?:--- a|\+\+\+ b)/(\S+)", patch.read_text(), re.MULTILINE))
    return touched


def _add_sources(tree: Path, version: str) -> set[str]:
    """Copies the engine and the glue to evs/, lists them for automake, and returns their names."""
    added = {"evs/automake.mk", "evs/release.h"}
    lines = []
    for source in _sources():
        name = Path("evs") / source.relative_to(paths.PATCHES)
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, tree / name)
        added.add(str(name))
        if name.suffix in (".c", ".h"):
            library = "ofproto_libofproto" if name.match("glue/ofproto-*") else "lib_libopenvswitch"
            lines.append(f"{library}_la_SOURCES += {name}\n")
    (tree / "evs/automake.mk").write_text("".join(lines))
    major, minor = map(int, version.split("."))
    (tree / "evs/release.h").write_text(f"#define EVS_OVS_RELEASE {major * 100 + minor}\n")
    return added


def _copy_changes(fresh: Path, tree: Path) -> None:
    names = {name for root in (fresh, tree) for name in (root / _CHANGED).read_text().splitlines()}
    (tree / _CHANGED).write_text("\n".join(names))  # First, in case we are interrupted.
    for name in names:
        new, old = fresh / name, tree / name
        if not new.exists():
            old.unlink(missing_ok=True)
        elif not old.exists() or old.read_bytes() != new.read_bytes():
            old.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(new, old)
