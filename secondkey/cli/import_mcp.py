"""`secondkey tools import mcp`."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from audit.errors import Refusal
from sandbox.profile import LADDER
from secondkey.cli.catalog import printable
from secondkey.cli.common import open_tenant, tenant_option

if TYPE_CHECKING:
    from dispatch.config.document import Config
    from dispatch.config.mcp import McpServerConfig
    from dispatch.config.mcp_pins import Pins

COLOURS = {"+": "green", "-": "red"}


@click.command("mcp")
@click.argument("file", default="secondkey.yaml", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--server", "names", multiple=True, metavar="NAME", help="Only this entry of mcp_servers.")
@click.option(
    "--check", is_flag=True, help="Show what has changed, write nothing, and exit 1 if anything has."
)
@click.option("--command", metavar="TEXT", help="Add the server first: a program and its arguments.")
@click.option("--isolation", type=click.Choice(LADDER), help="With --command. By default, container.")
@click.option("--url", metavar="URL", help="Add the server first: its address.")
@click.option("--secret", metavar="NAME", help="With --url: a stored secret, to send as a bearer token.")
@click.option("--prefix", metavar="TEXT", help="For a new server: put this before each tool's name.")
@tenant_option
def import_mcp(file: Path, names: tuple[str, ...], check: bool, tenant: str, **new: str | None) -> None:
    """Pin the tools of FILE's MCP servers. Run it again to see, and accept, what a server has changed."""
    open_tenant(tenant)
    from dispatch.kinds import sandboxes

    try:
        if any(new.values()):
            if len(names) != 1 or check:
                raise Refusal("To add a server, name it with one --server, and leave out --check.")
            _add_server(tenant, file, names[0], _sections(names[0], **new))
            has_changed = True
        else:
            has_changed = _import_servers(tenant, file, names, check=check)
    finally:
        sandboxes.shut_down()
    option = "" if tenant == "default" else f" --tenant {tenant}"
    if has_changed and check:
        raise Refusal(f"Something has changed. To accept it, run this without --check, then apply {file}.")
    if has_changed:
        click.echo(f"Review the pins, then run: secondkey apply {shlex.quote(str(file))}{option}")


def _import_servers(tenant: str, file: Path, names: tuple[str, ...], *, check: bool) -> bool:
    config = _read_config(file, {})
    if unknown := [name for name in names if name not in config.mcp_servers]:
        raise Refusal(f"{file} has no server named {unknown[0]}. Add it with --command or --url.")
    if not config.mcp_servers:
        raise Refusal(f"{file} has no mcp_servers. Add one with --server NAME and --command or --url.")
    has_changed, failures = False, []
    for name in names or config.mcp_servers:
        try:
            offered = _offered(tenant, config, name)
            has_changed |= _pin(tenant, file, name, config.mcp_servers[name], offered, check=check)
        except Refusal as refusal:  # one dead server does not keep the others from being imported
            failures += [printable(line) for line in str(refusal).splitlines()]
    if failures:
        raise Refusal("\n".join(failures))
    return has_changed


def _add_server(tenant: str, file: Path, name: str, sections: dict[str, Any]) -> None:
    from dispatch.config.mcp_tools import catalog_name
    from dispatch.importers.writing import add_entries, create

    config = _read_config(file, sections)
    server = config.mcp_servers[name]
    try:
        offered = _offered(tenant, config, name)
    except Refusal as refusal:
        raise Refusal("\n".join(map(printable, str(refusal).splitlines()))) from None
    if not offered:
        raise Refusal(f"{name} offers no tool that can be used, so nothing was written.")
    if file.exists():
        add_entries(file, sections)
        click.echo(f"Added {name} to {file}. Its rules decide who may call the tools.")
    else:
        rule = {"name": name, "tools": [catalog_name(server, tool) for tool in offered], "then": "allow"}
        create(file, {"version": 1, **sections, "rules": [rule]})
        click.echo(f"Wrote {file}. Any agent may propose these tools.")
    _pin(tenant, file, name, server, offered, check=False)


def _sections(
    name: str,
    command: str | None,
    isolation: str | None,
    url: str | None,
    secret: str | None,
    prefix: str | None,
) -> dict[str, Any]:
    from dispatch.config.mcp import host_of

    if bool(command) == bool(url) or (secret and command) or (isolation and url):
        raise Refusal("Give either --command, with --isolation, or --url, with --secret.")
    try:
        credential = url and secret and {"hosts": [host_of(url)], "prefix": "Bearer ", "secret": secret}
        argv = command and shlex.split(command)
    except ValueError as error:
        raise Refusal(f"{'--url' if url else '--command'}: {error}") from None
    entry = {
        "command": argv,
        "sandbox": isolation and {"isolation": isolation},
        "url": url,
        "credential": credential and name,
        "pins": f"{name}.tools.json",
        "prefix": prefix,
    }
    servers = {name: {key: value for key, value in entry.items() if value}}
    return {**({"credentials": {name: credential}} if credential else {}), "mcp_servers": servers}


def _read_config(file: Path, additions: dict[str, Any]) -> "Config":
    """Only its servers and credentials need be sound: the rest may speak of tools that are not pinned yet."""
    from dispatch.config.document import Config
    from dispatch.config.files import gather
    from dispatch.config.mcp_tools import server_problems
    from dispatch.config.problems import BadFile
    from dispatch.config.reading import Document
    from dispatch.config.shape import fit

    document = Document(file, b"version: 1") if additions and not file.exists() else Document(file)
    value = document.value
    for section, entries in additions.items() if isinstance(value, dict) else ():
        present = value.get(section) or {}
        if not isinstance(present, dict) or present.keys() & entries.keys():
            raise Refusal(f"{file} already has {section}.{next(iter(entries))}. Edit it there.")
        value = {**value, section: present | entries}
    config = fit(value, Config)
    if isinstance(config, list):
        raise BadFile(*document.describe(config))
    bundle, problems = gather(config.model_copy(update={"tools": {}}), file.parent)
    problems += [problem for name in config.mcp_servers for problem in server_problems(config, name)]
    if problems:
        raise BadFile(*document.describe(problems))
    return config.model_copy(update={"credentials": bundle.config.credentials})


def _offered(tenant: str, config: "Config", name: str) -> "Pins":
    from dispatch.kinds.mcp.survey import survey

    found = survey(tenant, config, name, lambda line: click.echo(printable(line), err=True))
    for line in dict.fromkeys(found.skipped):
        click.echo(printable(f"{name}: left out {line}"), err=True)
    return found.pins


def _pin(
    tenant: str, file: Path, name: str, server: "McpServerConfig", offered: "Pins", *, check: bool
) -> bool:
    from dispatch.catalog import current_catalog
    from dispatch.config.mcp_pins import pin_of, read_pins, write_pins
    from dispatch.config.mcp_tools import catalog_name
    from dispatch.kinds.mcp.quarantine import quarantines, release

    path = file.parent / server.pins_file(name)
    pinned = read_pins(path) if path.exists() else {}
    has_changed = _show_changes(pinned, offered)
    reviewed = {catalog_name(server, tool): pin_of(definition) for tool, definition in offered.items()}
    held = {
        tool: row for tool, row in quarantines(tenant, current_catalog(tenant)).items() if tool in reviewed
    }
    for tool, row in held.items():
        click.echo(f"! {tool} has been quarantined since {row.found_at:%Y-%m-%d %H:%M} UTC")
        if reviewed[tool] == row.pin:
            click.echo("    It matches its pin again. The change that was seen:")
            _show_diff(row.diff)
    if check:
        click.echo(f"{name}: {len(offered)} tools, {'not ' * has_changed}as pinned in {path}")
        return has_changed or bool(held)
    if offered != pinned or not path.exists():
        write_pins(path, offered)
    for tool in release(tenant, name, reviewed, actor="cli"):
        click.echo(f"{tool} is released from quarantine.")
    click.echo(f"{name}: {len(offered)} tools are pinned in {path}")
    _advise(name, server, offered, new=offered.keys() - pinned.keys())
    return has_changed or any(reviewed[tool] != row.pin for tool, row in held.items())


def _show_changes(pinned: "Pins", offered: "Pins") -> bool:
    from dispatch.config.mcp_pins import difference, pin_of

    changes = [("-", tool) for tool in pinned if tool not in offered]
    changes += [("+", tool) for tool in offered if tool not in pinned]
    changes += [
        ("~", tool) for tool in offered if tool in pinned and pin_of(offered[tool]) != pin_of(pinned[tool])
    ]
    for mark, tool in changes:
        click.secho(printable(f"{mark} {tool}"), fg=COLOURS.get(mark, "yellow"))
        if mark == "~":
            _show_diff(difference(pinned[tool], offered[tool]))
    return bool(changes)


def _show_diff(diff: str) -> None:
    for line in diff.split("\n"):
        click.secho(f"    {printable(line)}", fg=COLOURS.get(line[:1]))


def _advise(name: str, server: "McpServerConfig", offered: "Pins", *, new: set[str]) -> None:
    from dispatch.config.mcp_pins import suggested_effect

    for tool in server.tools.keys() - offered.keys():
        click.echo(printable(f"Remove mcp_servers.{name}.tools.{tool}: the server has no such tool."))
    if not (undecided := sorted(new - server.tools.keys())):
        return
    click.echo("Every call to a new tool waits for approval until you say otherwise.")
    if reads := [tool for tool in undecided if suggested_effect(offered[tool]) == "read"]:
        click.echo(
            f"The server says that these only read. If you agree, put them under mcp_servers.{name}:\n"
        )
        click.echo("    tools:")
        for tool in reads:
            key = tool if tool.isidentifier() and tool.isascii() else json.dumps(tool)
            click.echo(f"      {key}: {{effect: read}}")
        click.echo()
