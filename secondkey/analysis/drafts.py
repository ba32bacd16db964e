"""A configuration that was pasted or uploaded. Nothing on the server is opened because it names it."""

from functools import partial
from pathlib import Path
from typing import TypeVar, cast

from dispatch.catalog.in_force import Catalog
from dispatch.catalog.problems import BadFile, Problem, warning
from dispatch.catalog.schema.document import Bundle, Config
from dispatch.catalog.schema.mcp import McpServerConfig
from dispatch.catalog.schema.tools import ToolConfig
from dispatch.configuring.checks.names import Agents
from dispatch.configuring.load import Loaded, check
from dispatch.configuring.loading.includes import Gathered
from dispatch.configuring.loading.reading import Document

Sandboxed = TypeVar("Sandboxed", bound=ToolConfig | McpServerConfig)

# For a Python tool whose source was never applied. It lets rules about the tool's resource be checked.
UNKNOWN_SOURCE = {"main.py": "def inspect(args, ctx): ...\ndef run(args, ctx): ...\n"}


def load_draft(name: str, data: bytes, current: Catalog, agents: Agents | None = None) -> Loaded:
    """The files that it names are taken from the catalog in force, where that has them."""
    document = Document(Path(name), data)
    if isinstance(document.value, dict) and "include" in document.value:
        message = "the files that it names cannot be read from here; use `secondkey policy replay`"
        raise BadFile(*document.describe([Problem(("include",), message)]))
    return check(Gathered(document), partial(_gather, current), agents)


def _gather(current: Catalog, config: Config) -> tuple[Bundle, list[Problem]]:
    applied = {_file_of(current.config.tools[name]): files for name, files in current.bundle.sources.items()}
    sources, tools, problems = {}, {}, []
    for name, tool in config.tools.items():
        if (file := _file_of(tool)) and file in applied:
            sources[name] = applied[file]
        elif tool.python is not None:
            sources[name] = UNKNOWN_SOURCE
            problems.append(
                warning(("tools", name, "python"), "no applied tool has this file, so it was not read")
            )
        elif tool.mock and tool.mock.recording:
            tool = tool.model_copy(update={"mock": tool.mock.model_copy(update={"recording": None})})
        tools[name] = _unmounted(tool)
    servers, pins = {}, {}
    for name, server in config.mcp_servers.items():
        settings = {tool: _unmounted(each) for tool, each in server.tools.items()}
        servers[name] = _unmounted(server).model_copy(update={"tools": settings})
        if name in current.bundle.pins:
            pins[name] = current.bundle.pins[name]
        else:
            problems.append(warning(("mcp_servers", name), "it was never applied, so its tools are left out"))
    config = config.model_copy(update={"tools": tools, "mcp_servers": servers})
    return Bundle(config=config, sources=sources, pins=pins), problems


def _unmounted(entry: Sandboxed) -> Sandboxed:
    """Checking a mount would tell what the server has at its path."""
    if not entry.sandbox.mounts:
        return entry
    return cast(
        Sandboxed, entry.model_copy(update={"sandbox": entry.sandbox.model_copy(update={"mounts": []})})
    )


def _file_of(tool: ToolConfig) -> tuple[str, str] | None:
    if tool.python is not None:
        return "python", tool.python
    return ("recording", tool.mock.recording) if tool.mock and tool.mock.recording else None
