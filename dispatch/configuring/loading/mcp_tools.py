"""Making ordinary catalog entries out of each MCP server's pins and the operator's settings."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dispatch.catalog.problems import Place, Problem, some, suggestion, warning
from dispatch.catalog.registry import kinds_named
from dispatch.catalog.schema.document import Bundle, Config
from dispatch.catalog.schema.mcp import McpServerConfig, McpToolSettings
from dispatch.catalog.schema.mcp_source import McpSource
from dispatch.catalog.schema.sandbox import SandboxConfig, host_of
from dispatch.catalog.schema.tools import ToolConfig
from dispatch.kinds.mcp.pins import Definition, Pins, pin_of, suggested_effect
from dispatch.values.names import portable_name
from sandbox.egress import HostPattern
from sandbox.profile import MB

_PLAIN_NAME = re.compile(r"\w([\w.-]{0,126}\w)?", re.ASCII)
# A server is a whole runtime, with threads and children, where a tool is one function.
SERVER_MEMORY = 1024 * MB
SERVER_PIDS = 256
# A program answers one call at a time. The calls beyond this wait as rows, and hold no thread.
PROGRAM_CONCURRENCY = 2


def catalog_name(server: McpServerConfig, name: str) -> str:
    whole = server.prefix + name
    return whole if _PLAIN_NAME.fullmatch(whole) else portable_name(whole)


def with_mcp_tools(bundle: Bundle, problems: list[Problem]) -> Bundle:
    """Adds a tool for each pin, and adds to `problems`. A server with no pins gives no tools."""
    config = bundle.config
    written = [name for name, tool in config.tools.items() if tool.mcp]
    if not written and not config.mcp_servers:
        return bundle
    problems += [Problem(("tools", name, "mcp"), "list the server under mcp_servers") for name in written]
    tools = {name: tool for name, tool in config.tools.items() if not tool.mcp}
    for server_name, server in config.mcp_servers.items():
        if (pins := bundle.pins.get(server_name)) is None:
            continue
        faults = [*server_problems(config, server_name), *_settings_problems(server_name, server, pins)]
        if taken := [name for name in pins if catalog_name(server, name) in tools]:
            message = f"other tools are already named {some(taken)}; set a prefix, like {server_name}_"
            faults.append(Problem(("mcp_servers", server_name, "prefix"), message))
        problems += faults
        if all(fault.is_warning for fault in faults):
            tools |= {
                catalog_name(server, name): tool_entry(server_name, server, pins[name]) for name in pins
            }
    return bundle.model_copy(update={"config": config.model_copy(update={"tools": tools})})


def tool_entry(server_name: str, server: McpServerConfig, definition: Definition) -> ToolConfig:
    settings = server.tools.get(definition["name"], McpToolSettings())
    inspect = {"inspect": settings.inspect} if settings.inspect else {}
    entry: dict[str, Any] = {
        "description": definition.get("description", ""),
        "input": definition["inputSchema"],
        "effect": settings.effect,
        "high_impact": settings.effect == "write",
        **({"concurrency": PROGRAM_CONCURRENCY} if server.command else {}),
        **{key: getattr(settings, key) for key in settings.model_fields_set - {"inspect"}},
        "mcp": McpSource(server=server_name, name=definition["name"], pin=pin_of(definition), **inspect),
    }
    if server.command:
        entry["sandbox"] = _with_room(entry.get("sandbox", server.sandbox))
    # What the read tool hides from its callers is hidden in the preview too.
    if settings.inspect and (reader := server.tools.get(settings.inspect.tool)) and reader.redact:
        entry["redact"] = list(dict.fromkeys([*settings.redact, *reader.redact]))
    return ToolConfig(**entry)


def as_written(problems: list[Problem], config: Config) -> list[Problem]:
    """A problem with such a tool, placed where the file can mend it."""
    return list(dict.fromkeys(_as_written(problem, config) for problem in problems))


def server_problems(config: Config, name: str) -> Iterator[Problem]:
    server, place = config.mcp_servers[name], ("mcp_servers", name, "credential")
    if server.credential is None or server.url is None:
        return
    if (credential := config.credentials.get(server.credential)) is None:
        near = suggestion(server.credential, config.credentials)
        yield Problem(place, f"there is no credential named {server.credential}{near}")
        return
    host = host_of(server.url)
    if not any(HostPattern.parse(each).overlaps(HostPattern.parse(host)) for each in credential.hosts):
        yield Problem(place, f"it would never be sent: its hosts do not include {host}")


def _settings_problems(name: str, server: McpServerConfig, pins: Pins) -> Iterator[Problem]:
    for tool, settings in server.tools.items():
        place = ("mcp_servers", name, "tools", tool)
        if tool not in pins:
            yield Problem(place, f"{server.pins_file(name)} has no such tool{suggestion(tool, pins)}")
        for key in kinds_named(settings):
            yield Problem((*place, key), "the server runs this tool, so it can have no other kind")
        if server.url and "sandbox" in settings.model_fields_set:
            yield Problem((*place, "sandbox"), "a server with a url does not run in a sandbox")
        if settings.conditional:
            yield Problem((*place, "conditional"), "MCP has no way to make a write depend on a version")
        if settings.inspect:
            yield from _reader_problems((*place, "inspect", "tool"), settings.inspect.tool, server, pins)


def _reader_problems(place: Place, reader: str, server: McpServerConfig, pins: Pins) -> Iterator[Problem]:
    """To name a tool as an inspection is to vouch for it, unless something says that it writes."""
    settings, remedy = server.tools.get(reader, McpToolSettings()), f"`{reader}: {{effect: read}}`"
    if reader not in pins:
        yield Problem(place, f"this server has no tool named {reader}{suggestion(reader, pins)}")
    elif settings.effect == "read":
        return
    elif settings.model_fields_set & {"effect", "inspect"} or suggested_effect(pins[reader]) == "write":
        yield Problem(place, f"it runs before any approval, so it must be a read; if it is one, say {remedy}")
    else:
        message = f"{reader} runs before any approval, yet an agent's own call to it is a write; say {remedy}"
        yield warning(place, message)


def _with_room(sandbox: SandboxConfig) -> SandboxConfig:
    room = {"memory": SERVER_MEMORY, **({} if sandbox.isolation == "none" else {"pids": SERVER_PIDS})}
    return sandbox.model_copy(update={key: room[key] for key in room.keys() - sandbox.model_fields_set})


def _as_written(problem: Problem, config: Config) -> Problem:
    start, rest = problem.place[:2], list(problem.place[2:])
    tool = config.tools.get(str(start[1])) if len(start) == 2 and start[0] == "tools" else None
    if not tool or not tool.mcp:
        return problem
    server = config.mcp_servers[tool.mcp.server]
    has_own_sandbox = "sandbox" in server.tools.get(tool.mcp.name, McpToolSettings()).model_fields_set
    if rest[:1] == ["sandbox"] and not has_own_sandbox:
        return replace(problem, place=("mcp_servers", tool.mcp.server, *rest))
    rest = rest[1:] if rest[:1] == ["mcp"] else rest
    return replace(problem, place=("mcp_servers", tool.mcp.server, "tools", tool.mcp.name, *rest))
