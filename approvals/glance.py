"""A call as a list shows it. Everyone with a role sees lists, so all of it is redacted."""

import json
from collections.abc import Iterator
from functools import cached_property

from audit.events import Kind
from audit.trace import events_of
from dispatch.catalog import Catalog, Tool, catalog_by_id
from dispatch.config.tools import ToolConfig
from dispatch.models import Call, Status
from dispatch.values.paths import shorten
from dispatch.values.redaction import Redactor
from dispatch.work import Work

LONGEST_READ = 4000
LONGEST_SHOWN = 140
UNCONFINED = "No isolation"
UNENFORCED = "Not enforced by the gateway"
CONTRADICTED = "Its tool says it happened"


def least_isolation(tool: ToolConfig, catalog: Catalog) -> str | None:
    """None for a tool that runs in no sandbox."""
    if tool.mcp:
        server = catalog.config.mcp_servers[tool.mcp.server]
        return server.sandbox.isolation if server.command else None
    return tool.sandbox.isolation if tool.python or tool.command or tool.builtin == "python" else None


class Glance:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.catalog = catalog_by_id(call.catalog_id)
        self.tool: Tool | None = self.catalog.tools.get(call.tool)

    @cached_property
    def redactor(self) -> Redactor | None:
        """None when it is not known what to hide: the tool does not exist, or the call was erased."""
        call = self.call
        return (
            Work(call, self.catalog, self.tool).redactor()
            if self.tool and call.arguments and call.facts
            else None
        )

    def _inspected(self, name: str) -> str:
        text = (self.call.inspection or {}).get(name) or ""
        return shorten(self.redactor.text(text), LONGEST_SHOWN) if self.redactor else ""

    @cached_property
    def target(self) -> str:
        return self._inspected("id")

    @cached_property
    def summary(self) -> str:
        return self._inspected("summary")

    @cached_property
    def arguments(self) -> str:
        if self.redactor is None:
            return ""
        if len(self.call.arguments) > LONGEST_READ:
            return f"{len(self.call.arguments):,} characters of arguments"
        shown = self.redactor.value(json.loads(self.call.arguments))
        pairs = (f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in shown.items())
        return shorten(", ".join(pairs), LONGEST_SHOWN)

    @property
    def holds(self) -> Iterator[str]:
        return (hold_label(hold["name"]) for hold in self.call.holds)

    @property
    def reason(self) -> str:
        """Why it stands as it does, when its status does not say."""
        if self.call.status == Status.PENDING_APPROVAL:
            return ", ".join(self.holds)
        return "" if self.call.error_code in (self.call.status, "outcome_unknown") else self.call.error_code

    @property
    def seconds(self) -> float | None:
        return None if self.call.is_open else (self.call.changed_at - self.call.created_at).total_seconds()

    @cached_property
    def caveats(self) -> list[str]:
        """What must be said wherever this call is shown."""
        return [each for each in (self._unguarded(), self._contradicted()) if each]

    def _contradicted(self) -> str:
        """A write that stands as failed invites a repeat, so its late success is said everywhere."""
        call = self.call
        if not (call.is_write and call.status == Status.FAILED):
            return ""
        kinds = (event["kind"] for event in events_of(call.tenant_id, call.id))
        return CONTRADICTED if Kind.CALL_CONTRADICTED in kinds else ""

    def _unguarded(self) -> str:
        if self.tool is None:
            return ""
        config = self.tool.config
        if config.external:
            return UNENFORCED
        if least_isolation(config, self.catalog) != "none":
            return ""
        # The tool asks for no isolation, but it may have been given some.
        found = [each["payload"].get("confinement") for each in events_of(self.call.tenant_id, self.call.id)]
        return UNCONFINED if any(each and each["isolation"] == "none" for each in found) else ""


def hold_label(name: str) -> str:
    """A rule's hold has the rule's name. The gateway's own are `kind:detail`."""
    kind, _, detail = name.partition(":")
    labels = {
        "tool": "high impact",
        "budget": f"budget {detail}",
        "unknown": "earlier unknown write",
        "restored": "restored from a backup",
    }
    return labels.get(kind, name) if detail else name
