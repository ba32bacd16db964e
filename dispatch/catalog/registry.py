"""The kinds of tool. Each is imported on first use, so a catalog pays only for those it has."""

from django.utils.module_loading import import_string

from dispatch.catalog.kind import Kind
from dispatch.catalog.schema.document import Bundle
from dispatch.catalog.schema.tools import ToolConfig

KINDS = {
    "http": "dispatch.kinds.http.kind.HttpKind",
    "sql": "dispatch.kinds.sql.kind.SqlKind",
    "python": "dispatch.kinds.sandboxed.python.PythonKind",
    "command": "dispatch.kinds.sandboxed.command.CommandKind",
    "external": "dispatch.kinds.external.ExternalKind",
    "mcp": "dispatch.kinds.mcp.kind.McpKind",
    "mock": "dispatch.kinds.mock.MockKind",
}
BUILTINS = {
    "python": "dispatch.kinds.sandboxed.interpreter.InterpreterKind",
    "read_result": "dispatch.kinds.read_result.ReadResultKind",
}


def kinds_named(tool: ToolConfig) -> list[str]:
    """The kinds that a tool's entry asks for. A valid entry has exactly one."""
    return [name for name in (*KINDS, "builtin") if getattr(tool, name) not in (None, False)]


def kind_class(tool: ToolConfig) -> type[Kind]:
    kind: type[Kind] = import_string(BUILTINS[tool.builtin] if tool.builtin else KINDS[kinds_named(tool)[0]])
    return kind


def kind_of(name: str, bundle: Bundle) -> Kind:
    return kind_class(bundle.config.tools[name])(name, bundle)
