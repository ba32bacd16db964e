"""`secondkey tools import mcp`."""

import json
import shlex
import textwrap
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sandbox.profile import LADDER
from secondkey.cli.catalog import printable
from secondkey.cli.common import tenant_option
from secondkey.cli.importing import STARTER_ROLE, open_to_everyone, role_option, rules_to_add
from secondkey.startup import open_tenant
from secondkey_common.errors import Refusal

if TYPE_CHECKING:
    from dispatch.catalog.schema.document import Config
    from dispatch.catalog.schema.mcp import McpServerConfig
    from dispatch.kinds.mcp.pins import Pins

COLOURS = {"+": "green", "-": "red"}


@click.command("mcp")
@click.argument("file", default="secondkey.yaml", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--server", "names", multiple=True, metavar="NAME", help="Only this entry of mcp_servers.")
@click.option(
    "--check", is_flag=True, help="Show what has changed, write nothing, and exit 1 if anything has."
)
@click.option(
    "--from",
    "source",
    type=click.Path(path_type=Path),
    metavar="JSON",
    help="Add a desktop client's mcpServers first.",
)
@click.option("--command", metavar="TEXT", help="Add the server first: a program and its arguments.")
@click.option(
    "--isolation", type=click.Choice(LADDER), help="With --command or --from. By default, container."
)
@click.option("--url", metavar="URL", help="Add the server first: its address.")
@click.option("--secret", metavar="NAME", help="With --url: a stored secret, to send as a bearer token.")
@click.option(
    "--oauth",
    type=click.Choice(["tenant", "principal"]),
    help="With --url: one account for all, or one for each.",
)
@click.option(
    "--as", "principal", default="", metavar="PRINCIPAL", help="List with this principal's account."
)
@click.option("--prefix", metavar="TEXT", help="For a new server: put this before each tool's name.")
@role_option
@tenant_option
def import_mcp(
    file: Path,
    principal: str,
    names: tuple[str, ...],
    check: bool,
    source: Path | None,
    role: str | None,
    tenant: str,
    **new: str | None,
) -> None:
    """Pin the tools of FILE's MCP servers. Run it again to see, and accept, what a server has changed."""
    open_tenant(tenant, create=not check)
    from dispatch.configuring.importers.desktop import is_a_clients_file
    from dispatch.kinds.sandboxed import sandboxes

    if not source and is_a_clients_file(file):
        source, file = file, Path("secondkey.yaml")
    try:
        if source:
            isolation = new.pop("isolation")
            if check or any(new.values()):
                raise Refusal("A desktop client's file goes only with --server, --isolation and --role.")
            has_changed = _add_from(tenant, source, file, names, isolation, role)
        elif role or any(new.values()):
            if len(names) != 1 or check:
                raise Refusal("To add a server, name it with one --server, and leave out --check.")
            _add_server(tenant, file, names[0], _sections(names[0], **new), role, principal=principal)
            has_changed = True
        else:
            has_changed = _import_servers(tenant, file, names, principal, check=check)
    finally:
        sandboxes.shut_down()
    option = "" if tenant == "default" else f" --tenant {tenant}"
    if has_changed and check:
        raise Refusal(f"Something has changed. To accept it, run this without --check, then apply {file}.")
    if has_changed:
        click.echo(f"Review the pins, then run: secondkey apply {shlex.quote(str(file))}{option}")


def _import_servers(tenant: str, file: Path, names: tuple[str, ...], principal: str, *, check: bool) -> bool:
    config = _read_config(file, {})
    if unknown := [name for name in names if name not in config.mcp_servers]:
        raise Refusal(f"{file} has no server named {unknown[0]}. Add it with --command or --url.")
    if not config.mcp_servers:
        raise Refusal(f"{file} has no mcp_servers. Add one with --server NAME and --command or --url.")
    has_changed, failures = False, []
    for name in names or config.mcp_servers:
        try:
            offered = _offered(tenant, config, name, principal)
            has_changed |= _pin(tenant, file, name, config.mcp_servers[name], offered, check=check)
        except Refusal as refusal:  # one dead server does not keep the others from being imported
            failures += [printable(line) for line in str(refusal).splitlines()]
    if failures:
        raise Refusal("\n".join(failures))
    return has_changed


def _add_from(
    tenant: str, source: Path, file: Path, names: tuple[str, ...], isolation: str | None, role: str | None
) -> bool:
    from secondkey.cli.import_desktop import import_desktop

    taken: set[str] = set()
    role = role or (None if file.exists() else STARTER_ROLE)
    add = partial(_add_server, tenant, file, role=role, taken=taken)
    return import_desktop(tenant, source, file, names, isolation, add)


def _add_server(
    tenant: str,
    file: Path,
    name: str,
    sections: dict[str, Any],
    role: str | None,
    taken: set[str] | None = None,
    principal: str = "",
) -> None:
    """`taken`: the tools of the servers that are added with it, which it gives way to and joins."""
    from dispatch.configuring.importers.marks import marks_for
    from dispatch.configuring.importers.mcp_inspections import inspections_for
    from dispatch.configuring.importers.writing import add_entries, create
    from dispatch.configuring.loading.mcp_tools import catalog_name
    from dispatch.kinds.mcp.pins import suggested_effect
    from dispatch.values.schemas import input_schema

    config = _read_config(file, sections)
    server = config.mcp_servers[name]
    try:
        offered = _offered(tenant, config, name, principal)
    except Refusal as refusal:
        raise Refusal("\n".join(map(printable, str(refusal).splitlines()))) from None
    if not offered:
        raise Refusal(f"{name} offers no tool that can be used, so nothing was written.")
    if taken is not None:
        if not taken.isdisjoint(offered):
            prefix = sections["mcp_servers"][name]["prefix"] = f"{'_' * name[0].isdigit()}{name[:30]}_"
            server = server.model_copy(update={"prefix": prefix})
        taken.update(catalog_name(server, tool) for tool in offered)
    inspections, settings = inspections_for(offered), {}
    for tool, definition in offered.items():
        is_write = suggested_effect(definition) != "read"
        marks = marks_for(tool, input_schema(definition["inputSchema"]), is_write=is_write)
        proposed = {"sensitive": marks, "inspect": inspections.get(tool)}
        if any(proposed.values()):
            settings[tool] = {key: value for key, value in proposed.items() if value}
    if settings:
        sections["mcp_servers"][name]["tools"] = settings
        server = _read_config(file, sections).mcp_servers[name]
    rules, who = rules_to_add(file, name, [catalog_name(server, tool) for tool in offered], role)
    if file.exists():
        add_entries(file, sections, rules)
        click.echo(printable(f"Added {name} and its tools to {file}. {who}"))
    else:
        create(file, {"version": 1, **sections, "rules": rules})
        click.echo(printable(f"Wrote {file}, with {name} and its tools. {who}"))
    _pin(tenant, file, name, server, offered, check=False)
    for tool, each in inspections.items():
        click.echo(
            f"{tool} is previewed with {each['tool']}, which runs unapproved. Check that it only reads."
        )


def _sections(
    name: str,
    command: str | None,
    isolation: str | None,
    url: str | None,
    secret: str | None,
    oauth: str | None,
    prefix: str | None,
) -> dict[str, Any]:
    from dispatch.catalog.schema.sandbox import host_of

    if (
        bool(command) == bool(url)
        or (secret and oauth)
        or ((secret or oauth) and command)
        or (isolation and url)
    ):
        raise Refusal("Give either --command, with --isolation, or --url, with --secret or --oauth.")
    try:
        sent = {"oauth2": {"per": oauth}} if oauth else {"prefix": "Bearer ", "secret": secret}
        credential = url and (secret or oauth) and {"hosts": [host_of(url)], **sent}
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
    from dispatch.catalog.problems import BadFile
    from dispatch.catalog.schema.document import Config
    from dispatch.configuring.loading.files import gather
    from dispatch.configuring.loading.includes import Gathered
    from dispatch.configuring.loading.mcp_tools import server_problems
    from dispatch.configuring.loading.reading import Document
    from dispatch.configuring.loading.shape import fit

    document = Gathered(Document(file, b"version: 1") if additions and not file.exists() else Document(file))
    value = {"version": 1, **document.value} if isinstance(document.value, dict) else document.value
    for section, entries in additions.items() if isinstance(value, dict) else ():
        present = value.get(section) or {}
        if not isinstance(present, dict) or present.keys() & entries.keys():
            raise Refusal(f"{file} already has {section}.{next(iter(entries))}. Edit it there.")
        value = {**value, section: present | entries}
    config = fit(value, Config)
    if isinstance(config, list):
        raise BadFile(*document.describe(config))
    bundle, problems = gather(config.model_copy(update={"tools": {}}), document.folder_of)
    problems += [problem for name in config.mcp_servers for problem in server_problems(config, name)]
    if problems:
        raise BadFile(*document.describe(problems))
    servers = dict(config.mcp_servers)
    for name, server in config.mcp_servers.items():  # an included one keeps its pins beside its own file
        if (folder := document.folder_of(("mcp_servers", name))) != file.parent:
            servers[name] = server.model_copy(
                update={"pins": str((folder / server.pins_file(name)).absolute())}
            )
    return config.model_copy(update={"credentials": bundle.config.credentials, "mcp_servers": servers})


def _offered(tenant: str, config: "Config", name: str, principal: str) -> "Pins":
    from dispatch.configuring.importers.mcp import survey

    found = survey(tenant, config, name, lambda line: click.echo(printable(line), err=True), principal)
    for line in dict.fromkeys(found.skipped):
        click.echo(printable(f"{name}: left out {line}"), err=True)
    return found.pins


def _pin(
    tenant: str, file: Path, name: str, server: "McpServerConfig", offered: "Pins", *, check: bool
) -> bool:
    from dispatch.catalog.in_force import current_catalog
    from dispatch.configuring.loading.mcp_tools import catalog_name
    from dispatch.configuring.loading.pins import read_pins, write_pins
    from dispatch.kinds.mcp.pins import pin_of
    from dispatch.kinds.quarantine import quarantines, release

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
    for tool in release(tenant, reviewed, actor="cli", server=name):
        click.echo(f"{tool} is released from quarantine.")
    click.echo(f"{name}: {len(offered)} tools are pinned in {path}")
    new = offered.keys() - pinned.keys()
    if opened := open_to_everyone(file, [catalog_name(server, tool) for tool in new]):
        message = (
            f"A rule with no roles lets every agent propose {', '.join(opened)}. Narrow it before you apply."
        )
        click.secho(printable(message), fg="yellow")
    _advise(name, server, offered, new=new)
    return has_changed or any(reviewed[tool] != row.pin for tool, row in held.items())


def _show_changes(pinned: "Pins", offered: "Pins") -> bool:
    from dispatch.kinds.mcp.pins import difference, pin_of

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
    from dispatch.configuring.importers.mcp_inspections import inspections_for
    from dispatch.configuring.importers.writing import as_yaml
    from dispatch.kinds.mcp.pins import suggested_effect

    for tool in server.tools.keys() - offered.keys():
        click.echo(printable(f"Remove mcp_servers.{name}.tools.{tool}: the server has no such tool."))
    if not (undecided := sorted(new - server.tools.keys())):
        return
    click.echo("Every call to a new tool waits for approval until you say otherwise.")
    place, heading = f"mcp_servers.{name}{'.tools' * bool(server.tools)}", "    tools:\n" * (not server.tools)
    if previewed := {
        tool: {"inspect": each} for tool, each in inspections_for(offered).items() if tool in undecided
    }:
        click.echo(f"These have a matching read. To preview them with it, put this under {place}:\n")
        click.echo(heading + textwrap.indent(as_yaml(previewed), " " * 6))
        place, heading = f"mcp_servers.{name}.tools", ""
    if reads := [tool for tool in undecided if suggested_effect(offered[tool]) == "read"]:
        click.echo(f"The server says that these only read. If you agree, put them under {place}:\n")
        click.echo(heading, nl=False)
        for tool in reads:
            key = tool if tool.isidentifier() and tool.isascii() else json.dumps(tool)
            click.echo(f"      {key}: {{effect: read}}")
        click.echo()
