"""`secondkey demo`."""

import os
import shlex
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from secondkey.cli.common import tenant_option
from secondkey.cli.serve import listen
from secondkey.instance import served_alone
from secondkey.startup import open_data
from secondkey_common.errors import Refusal

OF_A_REAL_INSTANCE = ("SECONDKEY_URL", "SECONDKEY_DATABASE_URL", "SECONDKEY_REDIS_URL")
GREETING = """
{title} A scripted agent is at work in a small fictional shop. Sign in to review what it proposes:

  {link}

To propose a call of your own:

  {curl}

The configuration is in {folder}. Ctrl-C ends the demo and removes that folder.
To aim other commands at the demo, such as `secondkey apply` or `secondkey freeze`:

  {aim}
"""


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="8000 by default, or any port if that is taken.")
@tenant_option
def demo(port: int | None, tenant: str) -> None:
    """Start a furnished instance, in a folder of its own."""
    if tenant != "default":
        raise Refusal("The demo makes an instance of its own, which has only the default tenant.")
    # It must never touch a real instance.
    dropped = [name for name in OF_A_REAL_INSTANCE if os.environ.pop(name, None)]
    unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if unproxied != "*":  # its notifications go to loopback, which a proxy could not reach
        os.environ["no_proxy"] = ",".join(filter(None, ["127.0.0.1", unproxied]))
    listener = _listen(port)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the folder is removed then too
    with tempfile.TemporaryDirectory(prefix="secondkey-demo-") as folder, suppress(KeyboardInterrupt):
        os.environ["SECONDKEY_DATA"] = folder
        open_data(create=True)
        unset = f"unset {' '.join(dropped)}; " if dropped else ""
        with served_alone():
            _run(listener, Path(folder), aim=f"{unset}export SECONDKEY_DATA={shlex.quote(folder)}")


def _listen(port: int | None) -> socket.socket:
    if port is None:
        with suppress(Refusal):
            return listen("127.0.0.1", 8000)
    return listen("127.0.0.1", port or 0)


def _run(listener: socket.socket, folder: Path, *, aim: str) -> None:
    from django.conf import settings

    from secondkey.demo.agent import SupportAgent, stock
    from secondkey.demo.database import price_list
    from secondkey.demo.inbox import Inbox
    from secondkey.demo.seed import choose_isolation, furnish
    from secondkey.demo.shop import Shop
    from secondkey.runtime.server import Server

    with Shop() as shop, Inbox(partial(click.secho, dim=True)) as inbox, price_list(click.echo) as prices:
        stock(shop)
        made = furnish(folder, shop, inbox, choose_isolation(click.echo), prices)
        agent = SupportAgent(settings.PUBLIC_URL, made.agent_key, made.colleague_token, shop, click.echo)

        def begin() -> None:
            title, link = click.style("Secondkey is running.", bold=True), click.style(made.link, fg="cyan")
            click.echo(GREETING.format(title=title, link=link, curl=made.curl, folder=folder, aim=aim))
            agent.start(has_prices=prices is not None)

        try:
            Server(on_ready=begin).run([listener])
        finally:
            agent.stopping.set()
