"""Starts the controller: the store, the os-ken apps and both listeners."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import ssl
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import uvicorn

from ryu_app.api.app import create_app
from ryu_app.config import Address, Config, is_loopback
from ryu_app.errors import StartupError
from ryu_app.extensions import EXTENSIONS
from ryu_app.openflow.apps import Apps
from ryu_app.openflow.connection import Connection
from ryu_app.state.controller import Controller
from ryu_app.state.store import Store
from ryu_app.state.switch import Hooks

LOG = logging.getLogger(__name__)


def _check(config: Config) -> None:
    if not is_loopback(config.listen.host) and not config.token:
        raise StartupError(
            f"REST on {config.listen} needs a token, since other hosts can reach it; "
            "put one in a file and pass --token-file"
        )
    if config.tls_key and not config.tls_cert:
        raise StartupError("--tls-key needs --tls-cert")
    if len({not config.openflow_cert, not config.openflow_ca}) > 1 or (
        config.openflow_key and not config.openflow_cert
    ):
        raise StartupError("TLS for OpenFlow needs --openflow-cert and --openflow-ca")
    if not is_loopback(config.listen.host) and not config.tls_cert:
        LOG.warning("REST is not encrypted, so the token can be overheard; see --tls-cert")
    if not is_loopback(config.openflow.host) and not config.openflow_cert:
        LOG.warning("any host that reaches OpenFlow can pose as a switch; see --openflow-cert")


def _tls(cert: Path | None, key: Path | None, ca: Path | None = None) -> ssl.SSLContext | None:
    if not cert:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert, key, password="")
        if ca:
            context.load_verify_locations(ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        files = ", ".join(str(path) for path in (cert, key, ca) if path)
        raise StartupError(f"cannot set up TLS from {files}: {error}") from None
    return context


def _listen(address: Address, option: str) -> tuple[socket.socket, Address]:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, backlog=1024)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise StartupError(f"cannot listen on {address}: {cause}; see {option}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Connections inherit it.
    return listener, Address(*listener.getsockname()[:2])


async def _serve_openflow(listener: socket.socket, tls: ssl.SSLContext | None, apps: Apps) -> None:
    loop = asyncio.get_running_loop()
    server = await loop.create_server(
        lambda: Connection(apps.attach), sock=listener, ssl=tls, backlog=1024
    )
    await server.serve_forever()


def run(config: Config, announce: Callable[[str, str], None]) -> NoReturn:
    """Serves until a signal ends the process. `announce` gets the REST URL and OpenFlow target."""
    _check(config)
    https = _tls(config.tls_cert, config.tls_key)
    tls = _tls(config.openflow_cert, config.openflow_key, config.openflow_ca)
    store = Store(config.state)
    for extension in EXTENSIONS:
        store.migrate(extension.name, extension.migrations)
    rest_socket, rest_address = _listen(config.listen, "--listen")
    openflow_socket, openflow_address = _listen(config.openflow, "--openflow")

    hooks = Hooks(
        [each.prepare for each in EXTENSIONS if each.prepare],
        [each.ready for each in EXTENSIONS if each.ready],
        [each.hosts_moved for each in EXTENSIONS if each.hosts_moved],
    )
    controller = Controller(config, store, hooks)
    for start in filter(None, (each.start for each in EXTENSIONS)):
        start(controller)
    server = uvicorn.Server(
        uvicorn.Config(
            create_app(controller, [each.router for each in EXTENSIONS]),
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            lifespan="off",
            timeout_graceful_shutdown=10,
            ssl_certfile=config.tls_cert,
            ssl_keyfile=config.tls_key,
        )
    )
    apps = Apps(config.apps, controller.attach)

    # os-ken's threads and those of its apps cannot be stopped, so from here the process can only
    # end abruptly. The store and the switches are ready for that at any moment.
    status = 1
    try:
        openflow = _serve_openflow(openflow_socket, tls, apps)
        threading.Thread(target=asyncio.run, args=[openflow], name="openflow").start()
        announce(
            f"{'https' if https else 'http'}://{rest_address}",
            f"{'ssl' if tls else 'tcp'}:{openflow_address}",
        )
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            server.run([rest_socket])
        apps.close()
        store.close()
        status = 0
    except Exception:
        LOG.exception("the controller failed")
    finally:
        sys.stdout.flush()
        os._exit(status)
