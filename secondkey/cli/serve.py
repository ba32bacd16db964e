"""`secondkey serve` and `secondkey worker`."""

import ipaddress
import os
import signal
import socket
import threading
from pathlib import Path

import click

from audit.errors import Refusal
from secondkey.cli.common import open_tenant, tenant_option


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
@click.option("--config", type=click.Path(path_type=Path), metavar="FILE", help="Apply this file first.")
@tenant_option
@click.pass_context
def serve(context: click.Context, host: str, port: int, config: Path | None, tenant: str) -> None:
    """Serve the API and the pages. Without Redis, this also runs the worker."""
    listener = listen(host, port)
    open_tenant(tenant)
    from django.conf import settings

    from accounts.checks import unsafe_for_public
    from accounts.links import first_admin_link
    from secondkey.server import Server

    is_public = not ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    if is_public and (faults := unsafe_for_public()):
        raise Refusal("\n  - ".join([f"It is not safe to listen on {host}:", *faults]))
    if config:
        from secondkey.cli.catalog import apply

        context.invoke(apply, file=config, tenant=tenant)
    greeting = f"Secondkey is ready at {settings.PUBLIC_URL}"
    if link := first_admin_link():
        greeting += f"\nThere are no users yet. This link works once, and makes you the admin:\n\n  {link}\n"
    Server(on_ready=lambda: click.echo(greeting)).run([listener])


@click.command()
@tenant_option
def worker(tenant: str) -> None:
    """Run calls and periodic work for every tenant. For the scaled size, with PostgreSQL and Redis."""
    if not os.environ.get("SECONDKEY_REDIS_URL"):
        raise Refusal(
            "A separate worker needs SECONDKEY_REDIS_URL. Without it, `secondkey serve` runs the worker."
        )
    open_tenant(tenant)
    from secondkey.worker import Worker

    stopping, running = threading.Event(), Worker()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    running.start()
    click.echo("The worker is ready.")
    while running.is_alive() and not stopping.wait(1):
        pass
    click.echo("The worker is finishing the calls that it has, and takes no more.")
    running.stop()
    if not stopping.is_set():
        raise Refusal("The worker stopped by itself. Its log says why.")


def listen(host: str, port: int) -> socket.socket:
    """Bind first: a busy port should stop everything else, and the address is a setting."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=4096)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise Refusal(f"Cannot listen on {host}:{port}: {cause}. Choose another with --port.") from error
    address, port = listener.getsockname()[:2]
    if ipaddress.ip_address(address).is_unspecified:
        host = "127.0.0.1"
    if not os.environ.get("SECONDKEY_URL"):
        os.environ["SECONDKEY_URL"] = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    return listener
