"""A quarantined tool stays out of use until its definition changes, or an operator releases it."""

from django.db import transaction

from audit.log import record
from dispatch import events
from dispatch.catalog.in_force import Catalog
from dispatch.catalog.kind import Kind
from dispatch.models import Quarantine
from dispatch.values.redaction import Redactor
from dispatch.values.strict import sanitize
from secondkey_common.threads import borrowed_connection

MAX_DIFF_CHARACTERS = 20_000


def quarantines(tenant: str, catalog: Catalog) -> dict[str, Quarantine]:
    """By tool."""
    rows, tools = Quarantine.objects.filter(tenant_id=tenant).order_by("tool"), catalog.tools
    return {row.tool: row for row in rows if row.tool in tools and tools[row.tool].kind.pin() == row.pin}


def holds(tenant: str, kind: Kind) -> bool:
    with borrowed_connection():
        return Quarantine.objects.filter(tenant_id=tenant, tool=kind.name, pin=kind.pin()).exists()


def impose(tenant: str, tool: str, pin: str, diff: str, *, server: str = "") -> None:
    diff = Redactor().text(sanitize(diff))
    if len(diff) > MAX_DIFF_CHARACTERS:
        diff = f"{diff[:MAX_DIFF_CHARACTERS]}\n[Cut.]"
    with transaction.atomic():
        _, is_new = Quarantine.objects.get_or_create(
            tenant_id=tenant, tool=tool, pin=pin, defaults={"diff": diff}
        )
        if is_new:
            payload = events.ToolQuarantined(tool=tool, pin=pin, diff=diff)
            if server:
                payload["server"] = server
            record(events.TOOL_QUARANTINED, tenant, "gateway", payload)


@transaction.atomic
def release(tenant: str, reviewed: dict[str, str], *, actor: str, server: str = "") -> list[str]:
    """`reviewed` has the pin of each tool whose definition the operator has just been shown."""
    released = []
    for row in Quarantine.objects.filter(tenant_id=tenant).defer("diff").order_by("tool"):
        if reviewed.get(row.tool) == row.pin and row.delete()[0]:
            payload = events.ToolReleased(tool=row.tool, pin=row.pin)
            if server:
                payload["server"] = server
            record(events.TOOL_RELEASED, tenant, actor, payload)
            released.append(row.tool)
    return released
