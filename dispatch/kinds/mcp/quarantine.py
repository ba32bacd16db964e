"""A tool whose server has changed its definition stays out of use until an operator has seen the change."""

from dispatch.catalog.kind import Failure
from dispatch.catalog.schema.document import Bundle
from dispatch.kinds.mcp.pins import definition_of, difference, pin_of
from dispatch.kinds.mcp.protocol import Json
from dispatch.kinds.quarantine import impose
from dispatch.models import Quarantine

QUARANTINED = Failure(
    "tool",
    "quarantined",
    "Its server has changed a definition that it depends on. An operator must review the change first.",
    no_effect=True,
)
WITHDRAWN = Failure("tool", "tool_error", "The tool's server no longer offers it.", no_effect=True)


def compare(tenant: str, bundle: Bundle, server: str, listed: list[Json]) -> dict[str, Failure]:
    """Quarantine each tool that has changed. Gives those that may not be used, by the server's names."""
    sources = {
        name: tool.mcp for name, tool in bundle.config.tools.items() if tool.mcp and tool.mcp.server == server
    }
    names = {source.name: name for name, source in sources.items()}
    rows = Quarantine.objects.filter(tenant_id=tenant).values_list("tool", "pin")
    held = {name for name, pin in rows if name in sources and sources[name].pin == pin}
    offered = set()
    for tool in listed:
        if name := names.get(str(tool.get("name"))):
            offered.add(name)
            if name not in held and pin_of(tool) != sources[name].pin:
                pinned = bundle.pins[server][sources[name].name]
                impose(
                    tenant, name, sources[name].pin, difference(pinned, definition_of(tool)), server=server
                )
                held.add(name)
    return {
        source.name: QUARANTINED if name in held else WITHDRAWN
        for name, source in sources.items()
        if name in held or name not in offered
    }
