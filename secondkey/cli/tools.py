"""`secondkey tools`. A new source of tools is one more command of `import_tools`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from secondkey.cli.catalog import printable
from secondkey.cli.common import tenant_option
from secondkey.cli.import_mcp import import_mcp
from secondkey.cli.importing import role_option, rules_to_add
from secondkey.cli.record import record
from secondkey.startup import open_tenant, set_up_django
from secondkey_common.errors import Refusal

if TYPE_CHECKING:
    from dispatch.configuring.importers.openapi.tools import Imported


@click.group()
def tools() -> None:
    """Bring in tools that you already have, and save emulated ones' results."""


@tools.command("release")
@click.argument("name")
@tenant_option
def release_tool(name: str, tenant: str) -> None:
    """End a tool's quarantine, once its service is mended."""
    open_tenant(tenant)
    from dispatch.catalog.in_force import current_catalog
    from dispatch.kinds.quarantine import quarantines, release

    if not (row := quarantines(tenant, current_catalog(tenant)).get(name)):
        raise Refusal(f"{printable(name)} is not quarantined.")
    click.echo("\n".join(map(printable, row.diff.split("\n"))))
    release(tenant, {name: row.pin}, actor="cli")
    click.echo(f"{name} is released from quarantine.")


@tools.group("import")
def import_tools() -> None:
    """Write definitions for you to review. Nothing is in force until you apply them."""


import_tools.add_command(import_mcp)
tools.add_command(record)


@import_tools.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--list", "only_list", is_flag=True, help="Only list the operations.")
@click.option(
    "--operation", "operations", multiple=True, metavar="GLOB", help='By name, or as "POST /orders/*".'
)
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Take the operations with this tag.")
@click.option("--base-url", metavar="URL", help="Where the service is, in place of the description's server.")
@click.option("--credential", metavar="NAME", help="The credential that the tools use.")
@click.option("--client-id", metavar="ID", help="The gateway's OAuth client, if the service uses OAuth.")
@click.option(
    "--ca",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The service's own certificate authority.",
)
@click.option("--prefix", default="", metavar="TEXT", help="Put this before each tool's name.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A configuration to create or add to, in place of standard output.",
)
@role_option
@tenant_option
def openapi(
    file: Path,
    only_list: bool,
    operations: tuple[str, ...],
    tags: tuple[str, ...],
    ca: Path | None,
    output: Path | None,
    role: str | None,
    tenant: str,
    **options: Any,
) -> None:
    """Turn operations of an OpenAPI or Swagger description into http tools."""
    set_up_django()
    from dispatch.catalog.problems import some
    from dispatch.configuring.importers.openapi.description import Description
    from dispatch.configuring.importers.openapi.tools import Choices, import_openapi
    from secondkey.progress import progress_bar

    with progress_bar("Importing", quiet=only_list) as progress:
        description = Description(file)
        chosen = description.chosen(operations, tags)
        if only_list:
            for name, operation in chosen.items():
                click.echo(printable(f"{name:40} {operation.label}"))
            return
        authority = (os.path.relpath(ca, output.parent) if output else str(ca.resolve())) if ca else None
        imported = import_openapi(description, chosen, Choices(ca=authority, **options), progress)
    for note, names in imported.notes.items():
        _say(": ".join(filter(None, ("note", some(names), note))))
    for line in imported.skipped:
        _say(f"not converted: {line}")
    if not imported.tools:
        raise Refusal("No operation could be converted.")
    _write(imported, output, role)
    option = "" if tenant == "default" else f" --tenant {tenant}"
    _say(f"Review the tools, then run: secondkey apply {output or 'FILE'}{option}")


def _write(imported: "Imported", output: Path | None, role: str | None) -> None:
    from dispatch.configuring.importers.writing import add_entries, as_yaml, create, tools_in

    sections = {"credentials": imported.credentials, "tools": imported.tools}
    sections = {key: entries for key, entries in sections.items() if entries}
    present = set(tools_in(output)) if output and output.exists() else set()
    new = [name for name in imported.tools if name not in present]
    rules, who = rules_to_add(output, "imported-tools", new, role)
    if output and output.exists():
        kept = add_entries(output, sections, rules)
        for key, names in kept.items():
            for name in names:
                _say(f"kept as it is: {key}.{name}")
        _say(f"Added {len(new)} of {len(imported.tools)} tools to {output}. {who if new else ''}".rstrip())
        return
    config = {"version": 1, **sections, "rules": rules}
    if output:
        create(output, config)
    else:
        click.echo(as_yaml(config), nl=False)
    _say(f"Wrote {len(new)} tool{'s' * (len(new) != 1)}. Every write waits for approval. {who}")


def _say(text: str) -> None:
    click.echo(printable(text), err=True)
