"""Open vSwitch's own test suite gives the same results patched as stock."""

import os
import re
import subprocess

import pytest

from evs_tools import process
from evs_tools.build import Variant, compiler_environ, work_tree
from evs_tools.netns import Namespace

# The suite's files for the code that the patches touch.
TOUCHED = {
    "classifier.at",
    "dpctl.at",
    "dpif-netdev.at",
    "odp.at",
    "ofp-actions.at",
    "ofproto-dpif.at",
    "ofproto.at",
    "ovs-ofctl.at",
    "pmd.at",
    "tunnel-push-pop.at",
}
NEW_NAMES = " e_{type,attr1,attr2}"
JOBS = len(os.sched_getaffinity(0))


def shell(tree, *argv):
    """Runs in a network namespace, since some tests dial addresses that they made up."""
    environ = compiler_environ()
    with Namespace() as netns:
        command = [*netns.prefix, "env", f"--chdir={tree}", *argv]
        return subprocess.run(command, env=environ, capture_output=True, text=True).stdout


def titles(tree):
    """Returns the file and title of each test, by its number."""
    process.run(
        "make",
        f"-j{JOBS}",
        "check",
        "TESTSUITEFLAGS=--version",
        cwd=tree,
        env=compiler_environ(),
        timeout=None,
    )
    listing = shell(tree, "tests/testsuite", "--list")
    found = re.findall(r"^ *(\d+): (\S+\.at):\d+ +(.*)", listing, re.MULTILINE)
    return {int(number): (file, title) for number, file, title in found}


def run(tree, numbers, jobs):
    """Returns the result of each of the tests `numbers`: "ok", "skipped" or "FAILED"."""
    if not numbers:
        return {}
    flags = " ".join([f"-j{jobs}", *map(str, numbers)])
    output = shell(tree, "make", "check-local", f"TESTSUITEFLAGS={flags}")
    pattern = r"^ *(\d+): .*?\b(ok|skipped|FAILED|expected failure)(?: \(\S+\))?$"
    results = {int(n): result for n, result in re.findall(pattern, output, re.MULTILINE)}
    assert results.keys() == set(numbers), output[-3000:]
    return results


def only_lists_new_names(tree, number):
    """Whether the test failed only because a listing has gained the event fields."""
    (log,) = tree.glob(f"tests/testsuite.dir/{number:04}/testsuite.log")
    diff = log.read_text(errors="replace").partition("\n+++ ")[2].splitlines()[1:]
    added, removed = ([line[1:] for line in diff if line[:1] == sign] for sign in "+-")
    return bool(added) and added != removed == [line.replace(NEW_NAMES, "") for line in added]


@pytest.mark.timeout(5400)
@pytest.mark.parametrize(
    "files", [TOUCHED, pytest.param(None, marks=pytest.mark.ovs)], ids=["touched", "all"]
)
def test_same_results(files):
    """A test that passes patched needs no run on the stock switch. Any other is compared."""
    with work_tree(Variant.PATCHED) as tree:
        tests = {n: test for n, test in titles(tree).items() if not files or test[0] in files}
        results = run(tree, tests, 4 * JOBS)  # Most of them mostly wait.
        # Alone, since some lose races on a busy machine.
        results |= run(tree, [n for n in tests if results[n] == "FAILED"], 1)
        listings = [n for n in tests if results[n] == "FAILED" and only_lists_new_names(tree, n)]

    others = {n: results[n] for n in tests if results[n] != "ok" and n not in listings}
    with work_tree(Variant.STOCK) as tree:
        assert titles(tree).items() >= tests.items()
        stock = run(tree, others, 4 * JOBS)

    n_passed = len(tests) - len(others) - len(listings)
    print(f"{len(tests)} tests, {n_passed} passed. Listings: {[tests[n][1] for n in listings]}")
    print(f"Failed stock too: {[tests[n][1] for n in others if stock[n] == 'FAILED']}")
    assert n_passed > len(tests) / 2
    assert {tests[n]: (others[n], stock[n]) for n in others if others[n] != stock[n]} == {}
