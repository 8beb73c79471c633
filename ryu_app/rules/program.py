"""Turns a rule's actions into instructions, adding what a rule on events implies."""

import ipaddress
import json
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from os_ken.ofproto import ofproto_v1_3 as ofp

from ryu_app.errors import BadInput
from ryu_app.openflow import wire
from ryu_app.rules import actions, match
from ryu_app.rules.actions import Step
from ryu_app.rules.match import Context

HAIRPIN_TABLE = 253
# resubmit(,253), which delivers a redirect whose host is behind the port that the event came in on.
HAIRPIN = wire.nicira_action(14, b"\xff\xf8" + bytes([HAIRPIN_TABLE]))

_NORMAL = Step("NORMAL", {}, wire.output(ofp.OFPP_NORMAL))
_OUTPUTS = {"OUTPUT", "NORMAL", "GROUP"}
_HANDOVERS = {"GOTO_TABLE", "WRITE_ACTIONS", "EXPERIMENTER"}


class Target(NamedTuple):
    """A host that a rule redirects to, and whose MAC address the controller has to find."""

    host: str
    gateway: str | None


class Leg(NamedTuple):
    """The actions up to and including one output."""

    steps: list[Step]
    target: Target | None


class Program(NamedTuple):
    legs: list[Leg]
    before: bytes
    after: bytes
    events: bool
    targets: tuple[Target, ...]

    def instructions(self, mac_of: Callable[[Target], bytes | None]) -> bytes:
        """Encodes the program. A redirect whose host has no MAC address yet is left out.

        Its events then go where they were addressed, once, rather than get lost.
        """
        code = []
        for index, (steps, target) in enumerate(self.legs):
            if not target:
                code += [step.code for step in steps]
            elif mac := mac_of(target):
                code += [_set_mac(mac), *(step.code for step in steps)]
                if steps[-1].code[:8] == _NORMAL.code[:8]:
                    code.append(HAIRPIN)
            else:
                omit = {"SET_NW_DST", "SET_TP_DST"} | (_OUTPUTS if index else set())
                code += [step.code for step in steps if step.type not in omit]
        applied = wire.action_list(ofp.OFPIT_APPLY_ACTIONS, b"".join(code))
        return self.before + applied + self.after


def _set_mac(mac: bytes) -> bytes:
    return actions.set_field("eth_dst", int.from_bytes(mac))


def _target(steps: list[Step]) -> Target | None:
    rewrites = [step.operands for step in steps if step.type == "SET_NW_DST"]
    if not rewrites:
        return None
    for step in steps:
        if (
            step.type in ("SET_DL_DST", "GROUP")
            or step.operands.get("field") in ("eth_dst", "dl_dst")
            or (step.type == "OUTPUT" and step.operands["port"] <= ofp.OFPP_MAX)
        ):
            return None
    return Target(actions.HOST.read(rewrites[-1]["nw_dst"]), rewrites[-1]["gateway"])


def _legs(steps: list[Step], resolve: bool) -> list[Leg]:
    runs: list[list[Step]] = [[]]
    for step in steps:
        runs[-1].append(step)
        if step.type in _OUTPUTS:
            runs.append([])
    legs = [Leg(run, _target(run) if resolve else None) for run in runs if run]
    for run, target in legs:
        if not target and any(step.operands.get("gateway") for step in run):
            raise BadInput(
                'actions: "gateway" applies only where the controller finds the MAC address: '
                "in a rule on events, without SET_DL_DST or a numbered output"
            )
    return legs


@lru_cache(4096)
def compile_program(actions_json: str, context: Context) -> Program:
    steps = actions.read_actions(json.loads(actions_json), context)
    types = [step.type for step in steps]
    instructions = dict.fromkeys(actions.INSTRUCTIONS, b"")
    for step in steps:
        if step.type in instructions:
            if types.count(step.type) > 1:
                raise BadInput(f"actions: a rule can have only one {step.type}")
            instructions[step.type] = step.code
    applied = [step for step in steps if step.type not in instructions]
    events = context.events or "GATE" in types
    legs = _legs(applied, events)

    if events and applied and applied[-1].type not in _OUTPUTS and _HANDOVERS.isdisjoint(types):
        silent = _OUTPUTS.isdisjoint(types)
        if legs[-1].target or (silent and applied[-1].type == "GATE"):
            legs[-1].steps.append(_NORMAL)
        elif silent:
            raise BadInput(
                'actions: nothing is output, so every event would be lost; add {"type": "NORMAL"}, '
                'or drop with "actions": []'
            )

    targets = tuple(leg.target for leg in legs if leg.target)
    actions.sized(
        b"".join(step.code for step in steps) + (_set_mac(bytes(6)) + HAIRPIN) * len(targets)
    )
    for target in targets:
        if ipaddress.ip_address(target.gateway or target.host).is_unspecified:
            raise BadInput(f"actions: {target.gateway or target.host} is no host's address")
    before = instructions.pop("METER")
    return Program(legs, before, b"".join(instructions.values()), events, targets)


def program_of(actions_json: str, oxms: bytes) -> Program:
    """Returns the program of a stored rule on events."""
    eth_type, ip_proto = match.exact_value(oxms, "eth_type"), match.exact_value(oxms, "ip_proto")
    return compile_program(actions_json, Context(eth_type, ip_proto, True))
