"""Ryu 4.34's ofctl_rest, as a peer to compare with. It needs Python 3.9, from conda-forge."""

import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from evs_tools import cache, paths, process
from evs_tools.client import Client, Unreachable
from evs_tools.errors import EvsError, MissingInput
from evs_tools.progress import working


class Ryu(NamedTuple):
    api: Client
    target: str


def install() -> Path:
    """Returns ryu-manager, installing it in the cache first if need be."""
    prefix = paths.cache_dir() / "ryu-4.34"
    manager = prefix / "bin/ryu-manager"
    with cache.locked(prefix.parent / "ryu.lock"):
        if not manager.exists():
            if not (micromamba := shutil.which("micromamba")):
                raise MissingInput(
                    "Ryu needs Python 3.9, which comes from micromamba; install that"
                )
            shutil.rmtree(prefix, ignore_errors=True)
            pip = (prefix / "bin/pip", "install")
            with working("Installing Ryu"):
                create = ("create", "--yes", "--override-channels", "-c", "conda-forge", "-p")
                process.run(micromamba, *create, prefix, "python=3.9", "pip", timeout=None)
                process.run(*pip, "setuptools<58", "pbr", "wheel", "eventlet==0.30.2", timeout=None)
                process.run(*pip, "--no-build-isolation", "ryu==4.34", timeout=None)
    return manager


@contextmanager
def ofctl_rest() -> Iterator[Ryu]:
    manager = install()
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        rest, openflow = a.getsockname()[1], b.getsockname()[1]
    with process.scratch_dir() as scratch, (scratch / "log").open("w") as log:
        # Ryu speaks the highest version that all its apps do.
        (app := scratch / "only13.py").write_text(
            "from ryu.base.app_manager import RyuApp as _App\n"
            "class Only13(_App):\n    OFP_VERSIONS = [4]\n"
        )
        with (
            process.running(
                *(manager, "--wsapi-host=127.0.0.1", f"--wsapi-port={rest}"),
                *("--ofp-listen-host=127.0.0.1", f"--ofp-tcp-listen-port={openflow}"),
                *("--default-log-level=30", app, "ryu.app.ofctl_rest"),
                stdout=log,
                stderr=log,
            ) as child,
            Client(f"http://127.0.0.1:{rest}") as api,
        ):

            def answers() -> bool:
                if child.poll() is not None:
                    raise EvsError(f"Ryu stopped:\n{(scratch / 'log').read_text()}")
                try:
                    return api.send("GET", "/stats/switches").is_success
                except Unreachable:
                    return False

            process.wait_for(answers, "Ryu to start")
            yield Ryu(api, f"tcp:127.0.0.1:{openflow}")
