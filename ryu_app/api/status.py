"""The controller's own resources: switches, stored rules and health."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.api.common import TheController, TheSwitch, reply
from ryu_app.errors import NotFound, show
from ryu_app.rules.compiler import Mod
from ryu_app.state import entries, report

router = APIRouter(tags=["EVS"])


@router.get("/health", responses={503: {"description": "With strict: there are problems"}})
async def check_health(controller: TheController, strict: bool = False) -> Response:
    """Lists what needs an operator. With `strict`, any problem makes the status 503."""
    problems = [
        f"switch {switch.dpid}: {problem}"
        for switch in controller.switches()
        for problem in report.problems(switch)
    ]
    connected = len(controller.connected())
    if not connected:
        problems.insert(0, "no switch is connected")
    health = {"status": "degraded" if problems else "ok", "switches": connected}
    return reply(health | {"problems": problems}, 503 if problems and strict else 200)


@router.get("/switches")
def list_switches(controller: TheController) -> Response:
    return reply([report.describe_switch(switch) for switch in controller.switches()])


@router.delete("/switches/{dpid}")
def forget_switch(controller: TheController, switch: TheSwitch) -> Response:
    """Deletes what is stored for a switch that is not connected."""
    controller.forget(switch.dpid)
    return Response()


@router.post("/switches/{dpid}/repair")
def repair_switch(switch: TheSwitch) -> Response:
    """Puts back stored rules that were changed on the switch, as reconnecting does."""
    with switch.lock:
        return reply({"changes": switch.reconcile(switch.online())})


@router.get("/switches/{dpid}/rules")
def list_rules(
    switch: TheSwitch,
    limit: Annotated[int | None, Query(ge=0, le=2**31)] = None,
    types: Annotated[int, Query(ge=0, le=65536, description="Event types listed a gate")] = 16,
) -> Response:
    """Lists the stored rules as they were sent, with their status, counters and gates' state."""
    return reply(report.describe_rules(switch, limit, types))


@router.delete("/switches/{dpid}/rules/{ids}")
def delete_rules(switch: TheSwitch, ids: str) -> Response:
    """Deletes the rules with these IDs, separated by commas: all of them or none."""
    with switch.lock:
        keys = {entries.rule_id(key): key for key in switch.entries if key.startswith(b"f")}
        mods = []
        for each in ids.split(","):
            if each not in keys:
                raise NotFound(f"switch {switch.dpid} has no rule {show(each)}")
            if keys[each] not in switch.refused:
                mods.append(Mod(ofp.OFPT_FLOW_MOD, entries.removal(keys[each]).body))
        if mods:
            switch.apply(mods)
        switch.forget([keys[each] for each in ids.split(",") if keys[each] in switch.refused])
    return Response()
