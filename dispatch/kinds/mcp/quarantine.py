"""A tool whose server has changed its definition stays out of use until an operator has seen the change."""

from django.db import transaction

from audit.events import Kind
from audit.log import record
from dispatch.catalog import Catalog
from dispatch.config.document import Bundle
from dispatch.config.mcp_pins import definition_of, difference, pin_of
from dispatch.config.mcp_source import McpSource
from dispatch.kinds.base import Failure
from dispatch.kinds.mcp.protocol import Json
from dispatch.models import Quarantine
from dispatch.values.redaction import Redactor
from dispatch.values.strict import sanitize

MAX_DIFF_CHARACTERS = 20_000
QUARANTINED = Failure(
    "tool",
    "quarantined",
    "Its server has changed a definition that it depends on. An operator must review the change first.",
    no_effect=True,
)
WITHDRAWN = Failure("tool", "tool_error", "The tool's server no longer offers it.", no_effect=True)


def quarantines(tenant: str, catalog: Catalog) -> dict[str, Quarantine]:
    """By tool. Applying a new pin ends a quarantine."""
    return _in_force(tenant, catalog.bundle)


def compare(tenant: str, bundle: Bundle, server: str, listed: list[Json]) -> dict[str, Failure]:
    """Quarantine each tool that has changed. Gives those that may not be used, by the server's names."""
    sources = {
        name: tool.mcp for name, tool in bundle.config.tools.items() if tool.mcp and tool.mcp.server == server
    }
    names = {source.name: name for name, source in sources.items()}
    held = set(_in_force(tenant, bundle))
    offered = set()
    for tool in listed:
        if name := names.get(str(tool.get("name"))):
            offered.add(name)
            if name not in held and pin_of(tool) != sources[name].pin:
                pinned = bundle.pins[server][sources[name].name]
                _quarantine(tenant, name, sources[name], difference(pinned, definition_of(tool)))
                held.add(name)
    return {
        source.name: QUARANTINED if name in held else WITHDRAWN
        for name, source in sources.items()
        if name in held or name not in offered
    }


@transaction.atomic
def release(tenant: str, server: str, reviewed: dict[str, str], *, actor: str) -> list[str]:
    """`reviewed` has each tool's pin as its server gives it now, which the operator has just been shown."""
    released = []
    for row in Quarantine.objects.filter(tenant_id=tenant).defer("diff").order_by("tool"):
        if reviewed.get(row.tool) == row.pin and row.delete()[0]:
            record(Kind.TOOL_RELEASED, tenant, actor, {"tool": row.tool, "server": server, "pin": row.pin})
            released.append(row.tool)
    return released


def _in_force(tenant: str, bundle: Bundle) -> dict[str, Quarantine]:
    tools = bundle.config.tools
    return {
        row.tool: row
        for row in Quarantine.objects.filter(tenant_id=tenant).order_by("tool")
        if row.tool in tools and (source := tools[row.tool].mcp) and source.pin == row.pin
    }


@transaction.atomic
def _quarantine(tenant: str, name: str, source: McpSource, diff: str) -> None:
    diff = Redactor().text(sanitize(diff))
    if len(diff) > MAX_DIFF_CHARACTERS:
        diff = f"{diff[:MAX_DIFF_CHARACTERS]}\n[Cut. `secondkey tools import mcp --check` shows all of it.]"
    _, is_new = Quarantine.objects.get_or_create(
        tenant_id=tenant, tool=name, pin=source.pin, defaults={"diff": diff}
    )
    if is_new:
        payload = {"tool": name, "server": source.server, "pin": source.pin, "diff": diff}
        record(Kind.TOOL_QUARANTINED, tenant, "gateway", payload)
