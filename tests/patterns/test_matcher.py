"""Every variant of the matcher against Hyperscan and a naive search, under ASan."""

import json
import random
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from evs_tools import process
from evs_tools.cc import compile_c
from evs_tools.frames import pcap, udp
from experiments import matcher
from experiments.matching import inputs
from experiments.matching.engines import VARIANTS, run_engines
from ryu_app.patterns.signature import Pattern


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("check", ["slide", "random", "guard", "damage"])
def test_against_a_naive_search(check, variant):
    program = compile_c("check", [Path(__file__).with_name("check_matcher.c")], sanitize=True)
    output = process.run(program, check, variant, timeout=None).strip()
    if output == "unavailable":
        pytest.skip(f"this processor has no {variant}")
    assert int(output) > 1000


def agreed_matches(patterns, payloads, oracles=("hyperscan", "naive")):
    scans = run_engines([*oracles, *VARIANTS], patterns, [payloads], sanitize=True).scans
    results = {scan["engine"]: (scan["matches"], scan["checksum"]) for scan in scans}
    assert results.keys() >= {*oracles, "scalar"}
    assert len(set(results.values())) == 1, results
    return results["scalar"][0]


near_misses = st.lists(st.sampled_from(b"aAb\0@`\xc1\xe1"), min_size=1, max_size=12).map(bytes)


@settings(max_examples=40, deadline=None)
@given(st.data(), st.lists(st.builds(Pattern, near_misses, st.booleans()), min_size=1, max_size=99))
def test_any_set_on_any_payloads(data, patterns):
    piece = st.sampled_from([p.text for p in patterns]) | near_misses
    payload = st.lists(piece | piece.map(bytes.swapcase), min_size=1).map(b"".join)
    payloads = [patterns[0].text, *data.draw(st.lists(payload))]
    assert agreed_matches(patterns, payloads) > 0


@pytest.mark.parametrize("form", [b"%06d", b"user-%d.example.com", b"%x" + b"." * 40])
def test_the_largest_set_of_similar_patterns(form):
    patterns = [Pattern(form % i, i % 2 == 0) for i in range(100_000)]
    rng = random.Random(0)
    payloads = [b"".join(form % rng.randrange(200_000) for _ in range(10)) for _ in range(8)]
    assert agreed_matches(patterns, payloads, ["naive"]) >= 25


@pytest.mark.parametrize("rules", ["small", "*"])
def test_real_rules_on_real_traffic(shared_data, rules):
    patterns = inputs.fast_patterns(sorted(shared_data.glob(f"rules/{rules}/*.rules")))
    payloads = inputs.capture_payloads(sorted(shared_data.glob("captures/*.pcap")))
    scans = run_engines(["naive", "hyperscan"], patterns, [payloads]).scans
    assert scans[0]["checksum"] == scans[1]["checksum"]
    assert agreed_matches(patterns, payloads, ["hyperscan"]) == scans[0]["matches"] > 10_000


def test_experiment_on_a_users_files(tmp_path):
    (tmp_path / "list").write_text("needle\nhay\n")
    for name in "ab":
        (tmp_path / name).write_bytes(pcap([udp(b"a needle in a HAYstack" * 20)] * 50))
    files = ["--patterns", tmp_path / "list", "--traffic", tmp_path / "a", tmp_path / "b"]
    arguments = [*files, "--json", "--rounds", "1", "--output", tmp_path]
    done = CliRunner().invoke(matcher.command, list(map(str, arguments)), catch_exceptions=False)
    record = json.loads(done.stdout)
    assert record["same_matches"] and record["ratio_to_hyperscan"] > 0
    cells = {(s["setup"], s["case"], s["matches"]) for s in record["samples"] if "matches" in s}
    for engine in "Hyperscan", "Aho-Corasick", "S-PATCH":
        assert {(engine, "2; captures", 2000), (engine, "2, nocase; captures", 4000)} <= cells
