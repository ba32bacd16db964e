"""What events may say of a call: everything that it was decided on, redacted."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any, cast

from accounts.secrets import Secrets
from audit.log import Serialized
from dispatch.calls.job import Job
from dispatch.catalog.in_force import Catalog, Tool
from dispatch.events import Evidence, Trace
from dispatch.policy.effect import Effect
from dispatch.policy.facts import Facts
from dispatch.policy.rules import Decision
from dispatch.values.paths import leaves
from dispatch.values.redaction import Redactor
from dispatch.values.strict import sanitize
from dispatch.values.volatile import without_path


def redactor_for(job: Job, *, detect: bool = True) -> Redactor:
    return _redactor(job.tool, job.facts, job.secrets, detect=detect)


def secrets_in(tool: Tool, secrets: Secrets, variables: Mapping[str, Any]) -> list[str]:
    """The tenant's stored secrets, and those of these variables that feed a credential header."""
    paths = tool.catalog.secret_attributes | tool.kind.secret_paths()
    return [*secrets.by_name.values(), *values_at(paths, variables)]


def logged_arguments(tool: Tool, facts: Facts, secrets: Secrets) -> Serialized:
    """Remembered with the facts, so that the work can be done before the write lock is taken."""
    args, resource, logged = facts.memo.get("logged", (None, None, None))
    if args is not facts.args or resource is not facts.resource:
        logged = Serialized(_redactor(tool, facts, secrets).value(facts.args))
        facts.memo["logged"] = facts.args, facts.resource, logged
    return cast(Serialized, logged)


def _redactor(tool: Tool, facts: Facts, secrets: Secrets, *, detect: bool = True) -> Redactor:
    """It also scrubs the values of redacted fields from free text, where a tool may have echoed them."""
    fields, known = tool.config.redact, secrets_in(tool, secrets, facts.variables)
    for value in (facts.args, facts.resource) if fields else ():
        known += Redactor(fields).hidden_in(value)
    return Redactor(fields, detect=detect, secrets=known)


def values_at(paths: Iterable[tuple[str, ...]], variables: Mapping[str, Any]) -> list[str]:
    found = []
    for path in paths:
        value: Any = variables
        for name in path:
            value = value.get(name) if isinstance(value, Mapping) else None
        found += [str(leaf) for _, leaf in leaves(value) if leaf is not None]
    return found


def without_credentials(principal: Any, catalog: Catalog) -> Any:
    """Who a principal is, which a fresh token does not change."""
    for path in catalog.secret_attributes:
        principal = without_path(principal, path[1:])
    return principal


def redacted_preview(preview: Any, redactor: Redactor) -> Any:
    """Part by part, so that a path under `redact` means the same in `before` as in the resource."""
    return preview and {name: redactor.value(part) for name, part in preview.items()}


def trace_of(job: Job) -> Trace:
    timings = {name: round(value, 2) for name, value in job.trace.timings.items()}
    observed = sanitize(job.trace.session.trace) if job.trace.session else {}
    return {**timings, **redactor_for(job).value(observed)}


def evidence_of(job: Job, decision: Decision | None) -> Evidence:
    redactor = redactor_for(job)
    evidence: Evidence = {
        "arguments": logged_arguments(job.tool, job.facts, job.secrets),
        "catalog": job.tool.catalog.hash,
        "tool_version": job.tool_version,
    }
    if decision:
        evidence["decision"] = decision.to_json()
    if job.accounts:
        evidence["accounts"] = redactor.value(list(job.accounts))
    if job.confinement:
        evidence["confinement"] = {**asdict(job.confinement), "openings": list(job.confinement.openings)}
    if found := job.inspection:
        evidence["resource"] = {
            "id": redactor.text(found.id),
            "version": redactor.text(found.version),
            "attributes": redactor.value(found.resource),
        }
        evidence["preview"] = redacted_preview(job.effect.preview, redactor)
    return evidence


def disclosed(job: Job, effect: Effect, salts: Mapping[str, str]) -> dict[str, Any]:
    """A value with anything redacted keeps its salt secret, or the hash could be used to guess it."""
    redactor = redactor_for(job)
    values = {name: getattr(effect, name) for name in salts}
    redacted = {name: redactor.value(value) for name, value in values.items()}
    redacted["preview"] = redacted_preview(effect.preview, redactor)
    plain = {name for name in values if redacted[name] == values[name]}
    if not {"arguments", "principal"} <= plain or redactor.value(effect.resource) != effect.resource:
        plain.discard("request")  # it is made from those, and may hold them in any form
    return {name: {"salt": salts[name], "value": values[name]} for name in values if name in plain}
