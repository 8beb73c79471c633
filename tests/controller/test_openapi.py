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
    if case.path == "/stats/role" and isinstance(case.body, dict):
        case.body["dpid"] = 2  # As a slave, the controller could change nothing more.
        return
    case.body = list(map(aim, case.body)) if isinstance(case.body, list) else aim(case.body)
"""


@pytest.mark.parametrize("examples", [10, pytest.param(100, marks=pytest.mark.slow)])
def test_no_request_causes_a_server_error(patched, tmp_path, examples):
    (tmp_path / "hooks.py").write_text(HOOKS)
    report = process.run(
        *(Path(sys.executable).with_name("schemathesis"), "run"),
        f"{patched.controller.url}/openapi.json",
        *("--checks", "not_a_server_error", "--phases", "fuzzing", "--max-examples", examples),
        *("--seed", 1, "--suppress-health-check", "all"),
        # It takes no input but the switch, and over a second to answer.
        *("--exclude-path", "/stats/tablefeatures/{dpid}"),
        cwd=tmp_path,
        env={"SCHEMATHESIS_HOOKS": "hooks", "PYTHONPATH": str(tmp_path)},
        timeout=None,
    )
    print(report[-600:])
    text = patched.api.send("GET", "/metrics").text
    assert 'route="/stats/flowentry/{cmd}",status="400"' in text
    assert 'route="/stats/flow/{dpid}",status="200"' in text
    assert 'status="5' not in text
