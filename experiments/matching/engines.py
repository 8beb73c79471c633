"""Builds bench.c and its peers, and runs it."""

import json
import os
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from evs_tools import cache, debs, paths, process
from evs_tools.cc import compile_c
from experiments.matching.inputs import write_records
from ryu_app.patterns.signature import Pattern

_HERE = Path(__file__).parent

VARIANTS = ("scalar", "avx2", "avx512")
"""Ours, from the worst to the best. Those that the processor lacks give no results."""


class Results(NamedTuple):
    compiles: list[dict[str, Any]]
    scans: list[dict[str, Any]]


def run_engines(
    engines: Sequence[str],
    patterns: Sequence[Pattern],
    traffics: Sequence[Sequence[bytes]],
    *,
    rounds: int = 1,
    cold_megabytes: int = 0,
    sanitize: bool = False,
) -> Results:
    """Returns what bench.c prints."""
    cflags, libs = [], ["-lhs"]
    if not Path("/usr/include/hs/hs.h").exists():
        usr = debs.unpacked("libhyperscan-dev") / "usr"
        cflags = [f"-I{usr}/include"]
        libs = [str(next(usr.glob("lib/*/libhs.a"))), "-l:libstdc++.so.6"]
    program = compile_c("bench", [_HERE / "bench.c"], cflags=cflags, libs=libs, sanitize=sanitize)
    env = dict(os.environ)
    if "aho-corasick" in engines:
        env["AHO_CORASICK"] = str(_aho_corasick())

    with process.scratch_dir() as scratch:
        names = [write_records(scratch / "patterns", patterns)]
        names += [write_records(scratch / str(i), map(Pattern, t)) for i, t in enumerate(traffics)]
        settings = ",".join(engines), rounds, cold_megabytes
        output = process.run(program, *settings, *names, env=env, timeout=None)
    rows = [json.loads(line) for line in output.splitlines()]
    return Results([r for r in rows if "memory" in r], [r for r in rows if "memory" not in r])


def _aho_corasick() -> Path:
    """Builds Rust's aho-corasick crate, from Debian's sources, into a library for bench.c."""
    source = _HERE / "aho_corasick.rs"
    out = paths.cache_dir() / "aho-corasick" / cache.digest(source)
    library = out / "libaho_corasick_engine.so"
    with cache.locked(out / ".lock"):
        if not library.exists():
            rustc = [process.require("rustc", "rustc"), "--cap-lints=allow"]
            rustc += ["-Copt-level=3", "-Ccodegen-units=1", "-Cpanic=abort", f"-L{out}"]
            for crate, needs in {
                "memchr": [f"--cfg=memchr_runtime_{kind}" for kind in ("simd", "sse2", "avx")],
                "aho-corasick": [f"--extern=memchr={out}/libmemchr.rlib"],
            }.items():
                root = debs.unpacked(f"librust-{crate}-dev")
                manifest = next(root.glob("usr/share/cargo/registry/*/Cargo.toml"))
                package = tomllib.loads(manifest.read_text(encoding="utf-8"))["package"]
                process.run(
                    *rustc,
                    *needs,
                    *(f'--cfg=feature="{name}"' for name in ("std", "alloc", "perf-literal")),
                    f"--edition={package['edition']}",
                    "--crate-type=rlib",
                    f"--crate-name={crate.replace('-', '_')}",
                    f"--out-dir={out}",
                    manifest.parent / "src/lib.rs",
                )
            rustc += ["--edition=2018", *(["--cfg=v1"] if package["version"] >= "1" else [])]
            link = "--extern=aho_corasick", "--crate-type=cdylib", "--crate-name=engine", "-Clto"
            process.run(*rustc, *link, "-o", out / "partial", source)
            (out / "partial").rename(library)
    return library
