"""Asking a server what it offers, to pin it. It is reached exactly as its tools will be."""

import json
import re
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from accounts.secrets import read_secret
from dispatch.catalog.kind import Invocation
from dispatch.catalog.schema.document import Bundle, Config
from dispatch.configuring.loading.mcp_tools import tool_entry
from dispatch.kinds.mcp.kind import McpKind
from dispatch.kinds.mcp.pins import Definition, Pins, definition_of, is_definition
from dispatch.kinds.mcp.protocol import Json
from dispatch.kinds.previews import Declined
from dispatch.kinds.sandboxed.sandboxes import fleet
from dispatch.oauth.connections import accounts_for
from dispatch.oauth.links import issue
from dispatch.policy.effect import Account
from dispatch.values.schemas import SchemaError, input_schema
from sandbox.errors import SandboxError
from sandbox.packages import Progress
from sandbox.profile import Profile
from secondkey_common.errors import Refusal

_UNSTORABLE = re.compile(r"(?<!\\)(\\\\)*\\u0000|[\ud800-\udfff]")
LAST_WORDS = 2000
SHORTEST_SECRET = 8  # a shorter one may be a word of any description
WHERE_PROGRAMS_ARE = {
    "none": "A program must be on PATH or beside secondkey, and any other path must be absolute.",
    "process": "With `isolation: process`, a server sees only /usr, its `requirements` and its `mounts`.",
}
IN_A_CONTAINER = (
    "In a container, a server sees only its sandbox's `image`, `requirements` and `mounts`. "
    "To run it unconfined, with this machine's programs and files, say `sandbox: {isolation: none}`."
)


@dataclass
class Survey:
    pins: Pins = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)  # each names a tool and why


def survey(tenant: str, config: Config, server_name: str, progress: Progress, principal: str = "") -> Survey:
    """`principal`: whose connection to ask with, if the server has one for each."""
    found = Survey()
    definitions = [definition_of(tool) for tool in _listing(tenant, config, server_name, progress, principal)]
    given = [
        each for each in config.mcp_servers[server_name].sandbox.env.values() if not isinstance(each, str)
    ]
    secrets = [json.dumps(value)[1:-1] for each in given if (value := read_secret(tenant, each.secret))]
    for definition in definitions:
        name = definition.get("name")
        has_twin = any(other.get("name") == name and other != definition for other in definitions)
        if fault := "the server gives it two definitions" if has_twin else _fault_in(definition, secrets):
            found.skipped.append(f"{name}: {fault}")
        else:
            found.pins[definition["name"]] = definition
    return found


def _listing(tenant: str, config: Config, server_name: str, progress: Progress, principal: str) -> list[Json]:
    """Through a stand-in tool, since the server may have no pinned one yet."""
    stand_in = {"name": server_name, "inputSchema": {"type": "object"}}
    server = config.mcp_servers[server_name].model_copy(update={"tools": {}})
    tools = {server_name: tool_entry(server_name, server, stand_in)}
    bundle = Bundle(config=config.model_copy(update={"tools": tools}), pins={server_name: {}})
    kind = McpKind(server_name, bundle)
    if problems := kind.problems():
        raise Refusal("\n".join(f"mcp_servers.{server_name}: {problem}" for problem in problems))
    if kind.program:
        _build(server_name, kind.program.profile, progress)
    variables, accounts = {"principal": {"id": principal}}, _accounts(tenant, kind, principal)
    invocation = Invocation(
        tenant, "", "import", "", variables, partial(read_secret, tenant), accounts=accounts
    )
    with closing(kind.open(invocation)) as session:
        try:
            return session.upstream.list_tools()
        except Declined as declined:
            said = session.diagnostics.strip()[-LAST_WORDS:]
            if kind.program and "No such file or directory" in said:
                said += "\n" + WHERE_PROGRAMS_ARE.get(kind.program.profile.isolation, IN_A_CONTAINER)
            raise Refusal(f"{server_name}: {declined.failure.message}\n{said}".strip()) from None


def _accounts(tenant: str, kind: McpKind, principal: str) -> list[Account]:
    accounts = accounts_for(tenant, kind.oauth, kind.bundle.config, principal)
    if accounts or not kind.oauth:
        return accounts
    name = kind.oauth[0]
    entry = kind.bundle.config.credentials[name]
    is_shared = entry.oauth.per == "tenant"
    if not (is_shared or principal):
        raise Refusal(f"{kind.name}: say whose account to list its tools with: --as PRINCIPAL")
    url = issue(tenant, name, entry, "" if is_shared else principal)
    raise Refusal(
        f"{kind.name}: it needs a connection. While the gateway runs, open this link as "
        f"{'an admin' if is_shared else principal}, then run the same command again:\n{url}"
    )


def _build(server_name: str, profile: Profile, progress: Progress) -> None:
    """`secondkey sandbox build` goes by the catalog's tools, and this server has none until it is pinned."""
    try:
        fleet().ladder.build(profile, progress, again=False)
    except SandboxError as error:
        advice = "\nWithout Docker, choose the isolation `process` or `none`." * (
            profile.isolation != "process"
        )
        raise Refusal(f"{server_name}: {error}{advice}") from error


def _fault_in(definition: Definition, secrets: list[str]) -> str:
    if not is_definition(definition) or not definition["name"]:
        return "it needs a name and an inputSchema"
    try:
        if _UNSTORABLE.search(json.dumps(definition, ensure_ascii=False, allow_nan=False)):
            return "it holds NUL or half of a surrogate pair"
        if any(len(secret) >= SHORTEST_SECRET and secret in json.dumps(definition) for secret in secrets):
            return "it repeats a secret from `env`, which must not be pinned"
        input_schema(definition["inputSchema"])
    except SchemaError as error:
        return f"its schema cannot be used: {error}"
    except (ValueError, RecursionError):
        return "it is not plain JSON"
    return ""
