"""V-PATCH against Hyperscan, Aho-Corasick and S-PATCH."""

import shutil
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from experiments.framework import Figure, Result, Run, Sample, experiment, ratio, select
from experiments.matching import inputs
from experiments.matching.engines import VARIANTS, run_engines
from experiments.rig.data import data_files
from ryu_app.patterns.signature import Pattern

_NAMES = {
    "hyperscan": "Hyperscan",
    "aho-corasick": "Aho-Corasick",
    "scalar": "S-PATCH",
    "avx2": "V-PATCH AVX2",
    "avx512": "V-PATCH AVX-512",
}
_CORPORA = {1: "in cache", 2: "from memory"}
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_MAX_TRAFFIC = 16 << 20


@experiment("The payload matcher")
@click.option("--patterns", type=_FILE, help="A plain list or IDS rules, instead of the usual.")
@click.option("--traffic", type=_FILE, multiple=True, help="Captures, instead of the usual.")
@click.argument("more_traffic", metavar="[CAPTURE]...", type=_FILE, nargs=-1)
def command(
    run: Run,
    patterns: Path | None = None,
    traffic: Sequence[Path] = (),
    more_traffic: Sequence[Path] = (),
) -> Result:
    """Scanning speed of V-PATCH, against Hyperscan, Aho-Corasick and S-PATCH.

    One core finds every match of each rule's fast pattern in each payload. The engines take
    turns in one process, and must agree on a checksum of the matches. Hyperscan runs in block
    mode, compiled for this processor, and takes one payload a call, as its interface has it;
    V-PATCH takes 32, as in the switch. Aho-Corasick is the DFA of the Rust crate. Each cell is
    scanned from the cache, and from a copy that has been pushed out to memory. A set is run
    case-sensitive, and then with the rules' own nocase flags; a plain list, all nocase.
    """
    traffics = _traffics([*traffic, *more_traffic])
    rounds = run.n_rounds or run.pick(5, 15)
    samples: list[Sample] = []
    failures: list[str] = []
    # The rounds of one set take place within one process, so the bar counts only the sets.
    for _, (name, chosen) in Run(run.name).rounds(list(_sets(patterns)), quick=1):
        _measure(name, chosen, traffics, rounds, samples, failures)

    ours = [_NAMES[v] for v in VARIANTS if select(samples, setup=_NAMES[v])]
    cells = list(dict.fromkeys((s["case"], s["corpus"]) for s in samples if "gbps" in s))
    ratios = {name: [_ratio(samples, name, *cell) for cell in cells] for name in ours}
    best = ratios[ours[-1]]
    summary = {
        "variant": ours[-1],
        "ratio_to_hyperscan": statistics.geometric_mean(best),
        "worst_ratio_to_hyperscan": min(best),
        "same_matches": not failures,
    }
    notes = [
        f"{name}: {statistics.geometric_mean(values):.2f}× Hyperscan in geometric mean; "
        f"cells from {min(values):.2f}× to {max(values):.2f}×."
        for name, values in ratios.items()
    ]
    if not select(samples, setup=_NAMES["aho-corasick"]):
        notes.append("Aho-Corasick was left out, since rustc is not installed.")
    if "sample of the captures" in traffics:
        notes.append(f"The traffic was sampled down to {_MAX_TRAFFIC >> 20} MB.")
    figures = [
        *(Figure(f"Payloads {c}", "gbps", "Gb/s", where={"corpus": c}) for c in _CORPORA.values()),
        Figure("Compile time", "compile_ms", "ms", log_y=True),
        Figure("Memory", "megabytes", "MB", log_y=True),
    ]
    return Result(samples, figures, summary, notes=notes, failures=failures)


def _sets(file: Path | None) -> Iterator[tuple[str, list[Pattern]]]:
    if file:
        sets = {"": [inputs.fast_patterns([file])]}
    else:
        globs = "rules/small/*.rules", "rules/*/*.rules"
        whole = [inputs.fast_patterns(data_files(glob)) for glob in globs]
        sets = {"": whole, " of 4+ bytes": [[p for p in s if len(p.text) >= 4] for s in whole]}
    for kind, group in sets.items():
        for patterns in group:
            name = f"{len(patterns):,}{kind}"
            yield name, [Pattern(p.text) for p in patterns]
            marked = any(p.nocase for p in patterns)
            yield (
                f"{name}, nocase",
                patterns if marked else [Pattern(p.text, True) for p in patterns],
            )


def _traffics(captures: Sequence[Path]) -> dict[str, list[bytes]]:
    if captures:
        payloads = inputs.capture_payloads(captures)
        count = min(len(payloads), _MAX_TRAFFIC * len(payloads) // sum(map(len, payloads)) + 1)
        sample = [payloads[i * len(payloads) // count] for i in range(count)]
        return {"captures" if count == len(payloads) else "sample of the captures": sample}
    http = inputs.capture_payloads(data_files("captures/*.pcap"))
    return {
        "HTTP": http,
        "80-byte text": inputs.cut(inputs.text_of(http), 80),
        "random": inputs.random_payloads(1000),
    }


def _measure(
    name: str,
    patterns: list[Pattern],
    traffics: dict[str, list[bytes]],
    rounds: int,
    samples: list[Sample],
    failures: list[str],
) -> None:
    payloads = list(traffics.values())
    engines = [name for name in _NAMES if name != "aho-corasick" or shutil.which("rustc")]
    compiles, scans = run_engines(engines, patterns, payloads, rounds=rounds, cold_megabytes=256)
    for row in compiles:
        figures = {"compile_ms": row["compile_seconds"] * 1e3, "megabytes": row["memory"] / 1e6}
        samples.append({"round": 0, "setup": _NAMES[row["engine"]], "case": name, **figures})

    for index, (traffic, texts) in enumerate(traffics.items()):
        rows = select(scans, traffic=index)
        if len({(row["matches"], row["checksum"]) for row in rows}) > 1:
            counts = {row["engine"]: row["matches"] for row in rows}
            failures.append(f"the engines disagree on {name}, {traffic}: {counts}")
        bits = 8 * sum(map(len, texts))
        samples += [
            {
                "round": row["round"],
                "setup": _NAMES[row["engine"]],
                "case": f"{name}; {traffic}",
                "corpus": _CORPORA[row["pass"]],
                "gbps": bits / row["seconds"] / 1e9,
                "matches": row["matches"],
            }
            for row in rows
            if row["pass"] in _CORPORA
        ]


def _ratio(samples: list[Sample], setup: str, case: str, corpus: str) -> float:
    cell = select(samples, case=case, corpus=corpus)
    return ratio(cell, "gbps", {"setup": setup}, {"setup": "Hyperscan"}).median
