"""A call as a list shows it. Everyone with a role sees lists, so all of it is redacted."""

import json
import re
from collections.abc import Iterator
from functools import cached_property

from accounts.secrets import Secrets
from approvals.figures import as_shown
from audit.events import Kind
from audit.trace import events_of
from dispatch.calls.evidence import redactor_for
from dispatch.calls.job import Job
from dispatch.catalog.in_force import Tool, catalog_by_id
from dispatch.kinds.mock import MockKind
from dispatch.models import Call
from dispatch.policy.endings import Status
from dispatch.policy.holds import Hold
from dispatch.values.paths import shorten
from dispatch.values.redaction import Redactor
from secondkey_common.templatetags.inert import Figure

LONGEST_READ = 4000
LONGEST_SHOWN = 140
UNCONFINED = "No isolation"
UNENFORCED = "Not enforced by the gateway"
EMULATED = "Emulated tool"
CONTRADICTED = "Its tool says it happened"
OBSERVED = {
    "allow": "Only observed",
    "hold": "Only observed: would be held",
    "deny": "Only observed: would be denied",
}


class CallSummary:
    def __init__(self, call: Call, secrets: Secrets | None = None) -> None:
        """The rows of a list share `secrets`, so that they are read once."""
        self.call, self._secrets = call, secrets
        self.catalog = catalog_by_id(call.catalog_id)
        self.tool: Tool | None = self.catalog.tools.get(call.tool)

    @cached_property
    def redactor(self) -> Redactor | None:
        """None when it is not known what to hide: the tool does not exist, or the call was erased."""
        call = self.call
        return (
            redactor_for(Job.as_decided(call, self._secrets))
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
        assert self.tool
        shown = as_shown(shown, self.tool.input.currency_at)
        names = dict.fromkeys([*(name for name in self.tool.input.names if name in shown), *shown])
        pairs = (f"{name}: {_in_a_line(shown[name])}" for name in names)
        return shorten(", ".join(pairs), LONGEST_SHOWN)

    @property
    def is_editable(self) -> bool:
        """A hook cannot change a call, and a client's preview would be of the old arguments."""
        tool = self.tool
        return not (tool and (tool.is_hook or (tool.kind.runs_in_client and self.call.inspection)))

    @property
    def holds(self) -> Iterator[str]:
        return (Hold.model_validate(hold).label for hold in self.call.holds)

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
        return [each for each in (self._unguarded(), self._contradicted(), self._emulated()) if each]

    @property
    def observed(self) -> str:
        return OBSERVED.get(self.call.observed, "")

    def _emulated(self) -> str:
        kind = self.tool and self.tool.kind
        return EMULATED if isinstance(kind, MockKind) and kind.emulates else ""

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
        if self.tool.kind.runs_in_client:
            return UNENFORCED
        if self.tool.kind.least_isolation() != "none":
            return ""
        # The tool asks for no isolation, but it may have been given some.
        found = [each["payload"].get("confinement") for each in events_of(self.call.tenant_id, self.call.id)]
        return UNCONFINED if any(each and each["isolation"] == "none" for each in found) else ""


def _in_a_line(value: object) -> str:
    """As JSON, but for line breaks: the n of an escape would make a word of two scripts of the next."""
    if isinstance(value, Figure):
        return value
    return re.sub(
        r"(\\\\)|(?:\\[nrt])+", lambda found: found[1] or " ", json.dumps(value, ensure_ascii=False)
    )
