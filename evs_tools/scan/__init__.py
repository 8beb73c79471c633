"""Runs the switch's matcher on capture files."""

import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from evs_tools import process, readers
from evs_tools.errors import EvsError
from ryu_app.patterns.signature import Signature, encode


class Hit(NamedTuple):
    capture: Path
    packet: int  # Counted from 1, as Wireshark does.
    protocol: str
    source: str
    destination: str
    signatures: list[Signature]


@dataclass
class Report:
    totals: dict[str, int] = field(default_factory=dict)
    packets_by_signature: list[tuple[Signature, int]] = field(default_factory=list)
    damage: str = ""  # What kept a capture from being read to its end.


def scan(
    signatures: Sequence[Signature],
    captures: Sequence[Path],
    on_hit: Callable[[Hit], None] | None = None,
    *,
    sanitize: bool = False,
) -> Report:
    """Scans each capture as a switch of its own would, calling `on_hit` along the way."""
    program = readers.scan(sanitize)
    report = Report()
    with process.scratch_dir() as scratch, (scratch / "errors").open("w+") as errors:
        (scratch / "set").write_bytes(encode(signatures))
        command = program, scratch / "set", "hits" if on_hit else "totals", *captures
        with process.running(
            *command, stdin=None, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as child:
            for line in child.stdout or ():
                match line.split():
                    case ["hit", capture, packet, protocol, source, target, *indexes] if on_hit:
                        hits = [signatures[i] for i in sorted(map(int, indexes))]
                        on_hit(
                            Hit(captures[int(capture)], int(packet), protocol, source, target, hits)
                        )
                    case ["signature", index, packets]:
                        report.packets_by_signature.append((signatures[int(index)], int(packets)))
                    case ["total", name, value]:
                        report.totals[name] = int(value)
            status = child.wait()
        errors.seek(0)
        if status:
            lines = [line.removeprefix("scan: ") for line in errors]
            report.damage = "".join(lines).strip() or f"the scanner ended with status {status}"
    if not report.totals:
        raise EvsError(report.damage)
    report.packets_by_signature.sort(key=lambda entry: -entry[1])
    return report
