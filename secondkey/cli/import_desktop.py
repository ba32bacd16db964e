"""`secondkey tools import mcp --from`: each server of a desktop client, with its secrets stored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from accounts.actions import remove_secret, set_secret
from accounts.secrets import read_secret
from dispatch.configuring.importers import desktop
from dispatch.configuring.loading.reading import Document
from dispatch.values.redaction import Redactor
from secondkey.cli.catalog import printable
from secondkey_common.errors import Refusal


def import_desktop(
    tenant: str,
    source: Path,
    file: Path,
    names: tuple[str, ...],
    isolation: str | None,
    add: Callable[[str, dict[str, Any]], None],
) -> bool:
    """Whether any was added. One that fails does not keep the others out."""
    servers, has_added = desktop.servers_in(source), False
    failures: list[str] = []
    if unknown := [name for name in names if name not in servers]:
        raise Refusal(printable(f"{source} has no server named {unknown[0]}. It has {', '.join(servers)}."))
    for label in names or servers:
        name = desktop.name_for(label)
        try:
            if name in _listed(file):
                raise desktop.LeftOut(f"{file} already has a server named {name}.")
            server = desktop.converted(label, servers[label], source, isolation)
            with _stored(tenant, server):
                add(name, server.sections)
            has_added = True
        except desktop.LeftOut as reason:
            click.echo(printable(f"{name} is left out: {reason}"))
        except Refusal as refusal:
            said = str(refusal).removeprefix(f"{name}: ")
            failures += map(printable, f"{name} was not added: {said}".splitlines())
    if failures:
        raise Refusal("\n".join(failures))
    return has_added


def _listed(file: Path) -> Any:
    value = Document(file).value if file.exists() else None
    listed = value.get("mcp_servers") if isinstance(value, dict) else None
    return listed if isinstance(listed, dict) else {}


@contextmanager
def _stored(tenant: str, server: desktop.Server) -> Iterator[None]:
    """The server is started with them, so they are stored first, and taken back if it is not added."""
    new = {}
    for name, value in server.secrets.items():
        stored = read_secret(tenant, name)
        if stored is None and value is None:
            raise Refusal(
                f"a value is asked for, or is not in the environment. Run: secondkey secret set {name}"
            )
        if stored is None and value is not None:
            new[name] = value
        elif value not in (None, stored):
            raise Refusal(f"the secret {name} already has another value. Remove it, or rename the server.")
    made = []
    try:
        for name, value in new.items():
            set_secret(tenant, name, value, actor="cli")
            made.append(name)
        yield
    except Refusal as refusal:
        for name in made:
            remove_secret(tenant, name, actor="cli")
        # A program that fails may print its environment.
        raise Refusal(
            Redactor(secrets=[each for each in server.secrets.values() if each]).text(str(refusal))
        ) from None
    if made:
        click.echo(f"Stored as secrets: {', '.join(made)}")
