"""The controller's settings."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

Gateway = ipaddress.IPv4Interface | ipaddress.IPv6Interface


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"(?:\[([^\]]+)\]|([^:]+)):([0-9]{1,5})", text)
        if not found or int(found[3]) > 65535:
            raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8080 or [::1]:8080")
        return cls(found[1] or found[2], int(found[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Config:
    state: Path
    listen: Address
    openflow: Address
    token: str | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    openflow_cert: Path | None = None
    openflow_key: Path | None = None
    openflow_ca: Path | None = None
    apps: tuple[str, ...] = ()
    gateways: tuple[Gateway, ...] = ()
    default_flow: bool = True
