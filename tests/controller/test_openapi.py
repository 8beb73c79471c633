"""Schemathesis sends what the OpenAPI description allows, and what it does not."""

import sys
from pathlib import Path

import pytest

from evs_tools import process
from tests.controller.rig import DPID

# Without these, nearly every request would stop at "there is no such switch".
HOOKS = f"""
import schemathesis

def aim(body):
    return body | {{"dpid": {DPID}}} if isinstance(body, dict) and "dpid" in body else body

@schemathesis.hook
def before_call(context, case, kwargs):
    if "dpid" in (case.path_parameters or ()):
        case.path_parameters["dpid"] = "{DPID}"
    case.body = list(map(aim, case.body)) if isinstance(case.body, list) else aim(case.body)
"""


@pytest.mark.parametrize(
    ("examples", "phases"),
    [(10, "fuzzing"), pytest.param(300, "coverage,fuzzing", marks=pytest.mark.slow)],
)
def test_no_request_causes_a_server_error(patched, tmp_path, examples, phases):
    (tmp_path / "hooks.py").write_text(HOOKS)
    report = process.run(
        *(Path(sys.executable).with_name("schemathesis"), "run"),
        f"{patched.controller.url}/openapi.json",
        *("--checks", "not_a_server_error", "--phases", phases, "--max-examples", examples),
        *("--seed", 1, "--suppress-health-check", "all"),
        # As a slave the controller could change nothing, and the rest would test little.
        *("--exclude-path", "/stats/role") if examples > 10 else (),
        cwd=tmp_path,
        env={"SCHEMATHESIS_HOOKS": "hooks", "PYTHONPATH": str(tmp_path)},
        timeout=None,
    )
    print(report[-600:])
    text = patched.api.send("GET", "/metrics").text
    assert 'route="/stats/flowentry/{cmd}",status="400"' in text
    assert 'status="200"' in text
    assert 'status="500"' not in text
