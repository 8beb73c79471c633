"""Builds and runs the libFuzzer targets in this folder, under ASan and UBSan.

A target is NAME.c, linked with the engine. Its first inputs are the files in seeds/NAME/, and
what seeds() yields in NAME.py, if there is one. That may have its own build() too. A target in
Python runs under Atheris, which takes libFuzzer's options."""

import importlib
import re
import subprocess
from functools import cache
from pathlib import Path

import xxhash

from evs_tools import process
from evs_tools.cc import compile_c
from evs_tools.errors import EvsError

FOLDER = Path(__file__).parent
TARGETS = sorted(["controller", *(path.stem for path in FOLDER.glob("*.c"))])
FLAGS = ("-O1", "-fsanitize=fuzzer", "-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION")


def _module(target):
    has_one = (FOLDER / f"{target}.py").exists()
    return importlib.import_module(f"{__package__}.{target}") if has_one else None


def compile_target(target, sources=(), **options):
    sources = [FOLDER / f"{target}.c", *sources]
    return [compile_c(target, sources, sanitize=True, compiler="clang", cflags=FLAGS, **options)]


@cache
def build(target):
    """Returns the command that runs `target`."""
    return getattr(_module(target), "build", compile_target)(target)


def _run(target, *arguments):
    # In our own process group, so that Ctrl-Z suspends it too.
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": False}
    command = [*build(target), "-timeout=60", *arguments]
    with process.running(*command, errors="replace", **options) as child:
        log = child.communicate()[0]
    return child.returncode, log


def fuzz(target, corpus, *flags):
    """Returns how many inputs were run. What is worth keeping goes in `corpus`, as does an input
    that fails; then this raises an error with the sanitizer's report."""
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in module.seeds() if (module := _module(target)) else ():
        (corpus / f"seed-{xxhash.xxh64_hexdigest(seed)}").write_bytes(seed)
    seeds = FOLDER / "seeds" / target
    flags = [f"-artifact_prefix={corpus}/", "-print_final_stats=1", *flags]
    status, log = _run(target, *flags, corpus, *[seeds] * seeds.exists())

    # libFuzzer times an input by the clock, so being suspended looks like a hang.
    slow = re.search(r"Test unit written to (.*/timeout-\w+)$", log, re.MULTILINE)
    if slow and not (status := _run(target, slow[1])[0]):
        Path(slow[1]).unlink()
    if status:
        report = re.sub(r"^#\d+\t.*\n", "", log, flags=re.MULTILINE)  # Without the progress.
        raise EvsError(f"{target} failed:\n{report[-6000:]}")
    return int(re.findall(r"^stat::number_of_executed_units: (\d+)", log, re.MULTILINE)[-1])
