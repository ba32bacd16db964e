"""What is known about a call while one thread advances it, and the redacted copy that events get."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

from accounts.secrets import read_secret
from dispatch import tracing
from dispatch.catalog import Catalog, Tool, catalog_by_id, content_hash
from dispatch.digest import preview_of
from dispatch.facts import variables_of
from dispatch.kinds.base import Confinement, Inspection, Invocation, Session
from dispatch.models import Call
from dispatch.policy import Decision, Variables
from dispatch.threads import release_connection
from dispatch.values.redaction import Redactor
from dispatch.values.strict import sanitize


def redacted_preview(preview: dict[str, Any], redactor: Redactor) -> dict[str, Any]:
    """Part by part, so that a path under `redact` means the same in `before` as in the resource."""
    return {name: redactor.value(part) for name, part in preview.items()}


@dataclass
class Work:
    call: Call
    catalog: Catalog
    tool: Tool
    session: Session | None = None
    confinement: Confinement | None = None
    decision: Decision | None = None
    timings: dict[str, float] = field(default_factory=dict)
    _secrets: list[str] = field(default_factory=list)

    @classmethod
    def as_started(cls, call: Call) -> "Work":
        """Under the catalog of the call's latest decision, whatever has been applied since."""
        catalog = catalog_by_id(call.catalog_id)
        return cls(call, catalog, catalog.tools[call.tool])

    @property
    def variables(self) -> Variables:
        return variables_of(self.call, self.tool)

    @property
    def inspection(self) -> Inspection | None:
        return Inspection(**self.call.inspection) if self.call.inspection else None

    @property
    def tool_version(self) -> str:
        image = self.confinement and self.confinement.image
        return content_hash([self.tool.version, image]) if image else self.tool.version

    @property
    def idempotency_key(self) -> str:
        """The same for every retry. A new round or a conflict means another request, so another key."""
        call = self.call
        return content_hash([call.id, call.round, call.changes])[:40]

    def open_session(self, *, expects_state: bool = False) -> Session:
        call = self.call
        invocation = Invocation(
            call.tenant_id,
            call.id,
            call.run_id,
            tracing.onward(call),
            self.variables,
            self._secret,
            expects_state,
        )
        self.session = self.tool.kind.open(invocation)
        return self.session

    def _secret(self, name: str) -> str | None:
        value = read_secret(self.call.tenant_id, name)
        release_connection()  # the tool is about to run
        if value:
            self._secrets.append(value)
        return value

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        release_connection()
        started = time.perf_counter()
        try:
            yield
        finally:
            self.timings[name] = self.timings.get(name, 0) + (time.perf_counter() - started) * 1000

    def redactor(self, *, detect: bool = True) -> Redactor:
        """It also scrubs the values of redacted fields from free text, where a tool may have echoed them."""
        fields, known = self.tool.config.redact, list(self._secrets)
        if fields:
            variables = self.variables
            for name in ("args", "resource"):
                known += Redactor(fields).hidden_in(variables.get(name))
        return Redactor(fields, detect=detect, secrets=known)

    def trace(self) -> dict[str, Any]:
        timings = {name: round(value, 2) for name, value in self.timings.items()}
        observed = sanitize(self.session.trace) if self.session else {}
        return {**timings, **self.redactor().value(observed)}

    def evidence(self) -> dict[str, Any]:
        """The decision and what it was made on."""
        redactor = self.redactor()
        evidence = {
            "arguments": redactor.value(self.variables["args"]),
            "catalog": self.catalog.hash,
            "tool_version": self.tool_version,
        }
        if self.decision:
            evidence["decision"] = self.decision.to_json()
        if self.confinement:
            evidence["confinement"] = {
                **asdict(self.confinement),
                "openings": list(self.confinement.openings),
            }
        if inspection := self.inspection:
            evidence["resource"] = {
                "id": redactor.text(inspection.id),
                "version": redactor.text(inspection.version),
                "attributes": redactor.value(inspection.resource),
            }
            evidence["preview"] = redacted_preview(preview_of(inspection), redactor)
        return evidence

    def decided_on(self) -> dict[str, Any]:
        """The fields to store with a decision, so that it can be resumed and replayed."""
        call = self.call
        return {
            "catalog_id": self.catalog.id,
            "effect": call.effect,
            "facts": call.facts,
            "inspection": call.inspection,
            "resource_key": call.resource_key,
        }
