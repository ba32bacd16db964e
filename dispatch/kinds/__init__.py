"""The kinds of tool. Each is imported on first use, so a catalog pays only for those it has."""

from django.utils.module_loading import import_string

from dispatch.config.document import Bundle
from dispatch.config.tools import ToolConfig
from dispatch.kinds.base import Kind

KINDS = {
    "http": "dispatch.kinds.http.kind.HttpKind",
    "python": "dispatch.kinds.python.PythonKind",
    "command": "dispatch.kinds.command.CommandKind",
    "external": "dispatch.kinds.external.ExternalKind",
    "mcp": "dispatch.kinds.mcp.kind.McpKind",
    "mock": "dispatch.kinds.mock.MockKind",
}
BUILTINS = {
    "python": "dispatch.kinds.interpreter.InterpreterKind",
    "read_result": "dispatch.kinds.read_result.ReadResultKind",
}


def kinds_named(tool: ToolConfig) -> list[str]:
    """The kinds that a tool's entry asks for. A valid entry has exactly one."""
    return [name for name in (*KINDS, "builtin") if getattr(tool, name) not in (None, False)]


def kind_of(name: str, bundle: Bundle) -> Kind:
    tool = bundle.config.tools[name]
    path = BUILTINS[tool.builtin] if tool.builtin else KINDS[kinds_named(tool)[0]]
    kind: Kind = import_string(path)(name, bundle)
    return kind
