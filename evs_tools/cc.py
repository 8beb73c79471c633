"""Compiles C files together with the event engine, through the cache."""

import functools
import os
import tempfile
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from evs_tools import cache, debs, paths, process
from evs_tools.build import SANITIZER_FLAGS

# Optimised as the switch is, so that a benchmark of the engine speaks for the switch.
_CFLAGS = ("-std=gnu11", "-g", "-O2", "-fPIC", "-fno-semantic-interposition", "-pthread")
_WARNINGS = ("-Wall", "-Wextra", "-Wno-sign-compare", "-Werror")
_LIBS = ("-lxxhash", "-lm", "-pthread")


def compile_c(
    name: str,
    sources: Iterable[Path] = (),
    *,
    shared: bool = False,
    static: bool = False,
    sanitize: bool = False,
    engine: bool = True,
    includes: Sequence[Path] = (),
    cflags: Sequence[str] = (),
    libs: Sequence[str] = (),
    compiler: str = "gcc",
) -> Path:
    """Returns an executable, or a `shared` library, called `name`.

    It holds `sources` and, unless `engine` is false, the whole engine, whose headers are found
    by their own names. `sanitize` adds ASan and UBSan. `cflags` apply to every file and to the
    link, and `includes` only to `sources`, so that programs share the engine's objects. The headers
    of the engine, and those under `includes` and each source's directory, count as inputs."""
    engine_files = paths.c_files(paths.ENGINE) if engine else []
    units = {Path(source).resolve(): tuple(includes) for source in sources}
    units |= {file: () for file in engine_files if file.suffix == ".c"}
    command = [compiler, *_CFLAGS, *_WARNINGS, *(SANITIZER_FLAGS if sanitize else ()), *cflags]
    link = [*(["-shared"] if shared else []), *(["-static"] if static else []), *libs, *_LIBS]

    @functools.cache
    def headers(*directories: Path) -> str:
        files = chain(engine_files, *map(paths.c_files, directories))
        return cache.digest(*(file for file in files if file.suffix == ".h"))

    root = paths.cache_dir() / "c"
    objects = {
        unit: root / cache.digest(unit, headers(unit.parent, *own), *command) / f"{unit.stem}.o"
        for unit, own in units.items()
    }
    key = cache.digest(name, *(o.parent.name for o in objects.values()), *link)
    target = paths.cached("c", key, name)
    if cache.use(target.parent) and target.exists():
        return target

    debs.require("build/tools")
    process.require(compiler, compiler)
    command += _clang_runtime() if compiler == "clang" else []
    quoted = ["-iquote", str(paths.ENGINE), "-iquote", str(paths.PATCHES)]

    def make_object(unit: Path) -> None:
        _make(objects[unit], *command, *quoted, *(f"-I{each}" for each in units[unit]), "-c", unit)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(make_object, units))
    _make(target, *command, *objects.values(), *link)
    with cache.locked(root.with_suffix(".lock")):
        cache.prune(root, "*", keep=500)
    return target


def _clang_runtime() -> list[str]:
    """Returns the options with which clang finds libFuzzer and the sanitizers.

    Their package is only unpacked. It needs the 32-bit C library, and so could upgrade libc6."""
    own = Path(process.run("clang", "-print-resource-dir").strip())
    if any(own.glob("lib/*/libclang_rt.fuzzer*")):
        return []
    root = debs.unpacked(f"libclang-rt-{own.name.partition('.')[0]}-dev")
    return [f"-resource-dir={root}{own}", "-idirafter", f"{own}/include"]


def _make(output: Path, *command: process.Arg) -> None:
    """Makes `output` unless it exists. Processes may race to do so, since it appears whole."""
    if cache.use(output.parent) and output.exists():
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        partial = Path(scratch, output.name)
        process.run(*command, "-o", partial, timeout=None)
        partial.rename(output)
