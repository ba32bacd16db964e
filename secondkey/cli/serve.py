"""`secondkey serve` and `secondkey worker`."""

import ipaddress
import os
import signal
import socket
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from secondkey.cli.common import tenant_option
from secondkey.instance import is_scaled, served_alone
from secondkey.startup import open_tenant, set_up_django
from secondkey_common.errors import Refusal

WORKER_STOPPED = "The worker stopped by itself. Its log says why."


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="Apply this file first.")
@click.option(
    "--processes",
    default=1,
    show_default=True,
    type=click.IntRange(1, 64),
    help="Web processes on this port. Several need PostgreSQL and Redis.",
)
@tenant_option
@click.pass_context
def serve(
    context: click.Context, host: str, port: int, config: Path | None, processes: int, tenant: str
) -> None:
    """Serve the API and the pages. Without Redis, this also runs the worker."""
    address = _resolved(host)
    is_public = not ipaddress.ip_address(address).is_loopback
    # The port is part of a setting, so one that the system chooses has to be taken first.
    listener = listen(host, port, address) if port == 0 and not is_public else None
    _default_url(host, address, port)
    set_up_django()
    from accounts.checks import unsafe_for_public
    from accounts.links import first_admin_link

    if is_public and (faults := unsafe_for_public()):
        raise Refusal("\n  - ".join([f"It is not safe to listen on {host}:", *faults]))
    if processes > 1 and not is_scaled():
        raise Refusal(
            "--processes needs SECONDKEY_DATABASE_URL and SECONDKEY_REDIS_URL: see docs/guides/operations.md."
        )
    context.with_resource(served_alone())
    listener = listener or listen(host, port, address)
    open_tenant(tenant, create=True)
    from django.conf import settings

    if config:
        from secondkey.cli.catalog import apply

        context.invoke(apply, file=config, tenant=tenant)
    greeting = f"Secondkey is ready at {settings.PUBLIC_URL}"
    if link := first_admin_link():
        greeting += f"\nThere are no users yet. This link works once, and makes you the admin:\n\n  {link}\n"
    greet = partial(click.echo, greeting)
    take_leave = partial(
        _say_while_stopping, "Secondkey is finishing the calls that it has, and takes no more."
    )
    if processes > 1:
        from secondkey.runtime.processes import supervise

        supervise(listener, processes, on_ready=greet, on_stopping=take_leave)
    else:
        from secondkey.runtime.server import Server

        server = Server(on_ready=greet, on_stopping=take_leave)
        with suppress(KeyboardInterrupt):  # raised again once it has stopped in good order
            server.run([listener])
        if server.has_lost_worker:
            raise Refusal(WORKER_STOPPED)


@click.command()
@tenant_option
def worker(tenant: str) -> None:
    """Run calls and periodic work for every tenant. For the scaled size, with PostgreSQL and Redis."""
    if not os.environ.get("SECONDKEY_REDIS_URL"):
        raise Refusal(
            "A separate worker needs SECONDKEY_REDIS_URL. Without it, `secondkey serve` runs the worker."
        )
    open_tenant(tenant, create=True)
    from secondkey.runtime.worker import Worker

    stopping, running = threading.Event(), Worker()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    running.start()
    click.echo("The worker is ready.")
    while running.is_alive() and not stopping.wait(1):
        pass
    _say_while_stopping("The worker is finishing the calls that it has, and takes no more.")
    running.stop()
    if not stopping.is_set():
        raise Refusal(WORKER_STOPPED)


def listen(host: str, port: int, address: str = "") -> socket.socket:
    """`address` is the host's, if that has been resolved."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((address or host, port), family=family, backlog=4096)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise Refusal(f"Cannot listen on {host}:{port}: {cause}. Choose another with --port.") from error
    _default_url(host, *listener.getsockname()[:2])
    return listener


def _say_while_stopping(text: str) -> None:
    with suppress(OSError):  # Ctrl-C also ends a program that reads the output, such as `tee`
        click.echo(text)


def _resolved(host: str) -> str:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return str(socket.getaddrinfo(host or None, 0, family, flags=socket.AI_PASSIVE)[0][4][0])
    except (OSError, UnicodeError) as error:
        raise Refusal(f"Cannot listen on {host}: {error}. Choose another with --host.") from error


def _default_url(host: str, address: str, port: int) -> None:
    if ipaddress.ip_address(address).is_unspecified:
        host = "127.0.0.1"
    if not os.environ.get("SECONDKEY_URL"):
        os.environ["SECONDKEY_URL"] = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
