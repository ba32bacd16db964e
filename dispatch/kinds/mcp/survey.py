"""Asking a server what it offers, to pin it. It is reached exactly as its tools will be."""

import json
import re
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from accounts.secrets import read_secret
from audit.errors import Refusal
from dispatch.config.document import Bundle, Config
from dispatch.config.mcp_pins import Definition, Pins, definition_of, is_definition
from dispatch.config.mcp_tools import tool_entry
from dispatch.kinds.base import Invocation
from dispatch.kinds.mcp.kind import McpKind
from dispatch.kinds.mcp.protocol import Json
from dispatch.kinds.previews import Declined
from dispatch.values.schemas import SchemaError, input_schema
from sandbox import engine, images
from sandbox.errors import SandboxError
from sandbox.profile import Profile

_UNSTORABLE = re.compile(r"(?<!\\)(\\\\)*\\u0000|[\ud800-\udfff]")
LAST_WORDS = 2000
WHERE_PROGRAMS_ARE = {
    "none": "A program must be on PATH or beside secondkey, and any other path must be absolute.",
    "process": "With `isolation: process`, a server sees only /usr and its sandbox's `mounts`.",
}
IN_A_CONTAINER = (
    "In a container, a server sees only its sandbox's `image`, `requirements` and `mounts`. "
    "To run it unconfined, with this machine's programs and files, say `sandbox: {isolation: none}`."
)


@dataclass
class Survey:
    pins: Pins = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)  # each names a tool and why


def survey(tenant: str, config: Config, server_name: str, progress: images.Progress) -> Survey:
    found = Survey()
    definitions = [definition_of(tool) for tool in _listing(tenant, config, server_name, progress)]
    for definition in definitions:
        name = definition.get("name")
        has_twin = any(other.get("name") == name and other != definition for other in definitions)
        if fault := "the server gives it two definitions" if has_twin else _fault_in(definition):
            found.skipped.append(f"{name}: {fault}")
        else:
            found.pins[definition["name"]] = definition
    return found


def _listing(tenant: str, config: Config, server_name: str, progress: images.Progress) -> list[Json]:
    """Through a stand-in tool, since the server may have no pinned one yet."""
    stand_in = {"name": server_name, "inputSchema": {"type": "object"}}
    server = config.mcp_servers[server_name].model_copy(update={"tools": {}})
    tools = {server_name: tool_entry(server_name, server, stand_in)}
    bundle = Bundle(config=config.model_copy(update={"tools": tools}), pins={server_name: {}})
    kind = McpKind(server_name, bundle)
    if problems := kind.problems():
        raise Refusal("\n".join(f"mcp_servers.{server_name}: {problem}" for problem in problems))
    if kind.program and kind.program.profile.isolation not in ("none", "process"):
        _build_image(server_name, kind.program.profile, progress)
    with closing(
        kind.open(Invocation(tenant, "", "import", "", {}, partial(read_secret, tenant)))
    ) as session:
        try:
            return session.upstream.list_tools()
        except Declined as declined:
            said = session.diagnostics.strip()[-LAST_WORDS:]
            if kind.program and "No such file or directory" in said:
                said += "\n" + WHERE_PROGRAMS_ARE.get(kind.program.profile.isolation, IN_A_CONTAINER)
            raise Refusal(f"{server_name}: {declined.failure.message}\n{said}".strip()) from None


def _build_image(server_name: str, profile: Profile, progress: images.Progress) -> None:
    """`secondkey sandbox build` goes by the catalog's tools, and this server has none until it is pinned."""
    try:
        images.build(engine.connect(), profile.image, profile.requirements, progress, again=False)
    except SandboxError as error:
        advice = "Without Docker, choose the isolation `process` or `none`."
        raise Refusal(f"{server_name}: {error}\n{advice}") from error


def _fault_in(definition: Definition) -> str:
    if not is_definition(definition) or not definition["name"]:
        return "it needs a name and an inputSchema"
    try:
        if _UNSTORABLE.search(json.dumps(definition, ensure_ascii=False, allow_nan=False)):
            return "it holds NUL or half of a surrogate pair"
        input_schema(definition["inputSchema"])
    except SchemaError as error:
        return f"its schema cannot be used: {error}"
    except (ValueError, RecursionError):
        return "it is not plain JSON"
    return ""
