"""The payloads of the events on a call's way. They tell of decisions that have been made already."""

from accounts.secrets import Secrets
from dispatch import events
from dispatch.calls import runs
from dispatch.calls.evidence import (
    disclosed,
    evidence_of,
    logged_arguments,
    redactor_for,
    trace_of,
    values_at,
)
from dispatch.calls.job import Job
from dispatch.calls.proposals import Reading
from dispatch.catalog.in_force import Catalog
from dispatch.catalog.kind import Failure
from dispatch.models import Approval, Call
from dispatch.policy import digest
from dispatch.policy.budgets import unscaled
from dispatch.policy.endings import Status
from dispatch.policy.judge import Start
from dispatch.policy.rules import Decision
from dispatch.values.redaction import Redactor
from dispatch.values.strict import sanitize


def proposed(
    call: Call, reading: Reading, catalog: Catalog, secrets: Secrets, idempotency_hash: str
) -> events.Proposed:
    # A misspelt tool's arguments are as sensitive as the real one's, so every tool's fields are hidden.
    tools = [reading.tool] if reading.tool else catalog.tools.values()
    paths = catalog.secret_attributes.union(*(tool.kind.secret_paths() for tool in tools))
    known = [
        *secrets.by_name.values(),
        *values_at(paths, {"args": reading.arguments, "principal": call.principal}),
    ]
    redactor = Redactor({name for tool in tools for name in tool.config.redact}, secrets=known)
    turn = call.turn
    return {
        **runs.identity(call.run),
        "status": Status.QUEUED.value,
        "tool": call.tool,
        "effect": call.effect,
        "catalog": catalog.hash,
        "arguments": logged_arguments(reading.tool, reading.facts, secrets)
        if reading.tool and reading.facts
        else redactor.value(reading.arguments),
        "repairs": reading.repairs,
        "idempotency_key": idempotency_hash or None,
        "provider_id": redactor.text(call.provider_id),
        "trace_id": call.traceparent[3:35],
        "turn": turn.name if turn else None,
        "plan": call.plan_id,
        "model": turn.model if turn else None,
        "prompt_version": turn.prompt_version if turn else None,
        "tokens": turn.tokens if turn else None,
        "cost": unscaled("cost", turn.cost) if turn else None,
    }


def held(job: Job, approval: Approval, cause: str, decision: Decision | None) -> events.Held:
    effect, salts = approval.effect, approval.shown["salts"]
    return {
        **evidence_of(job, decision),
        "round": approval.round,
        "cause": cause,
        "digest": approval.digest,
        "binding": approval.binding,
        "holds": approval.holds,
        "expires_at": approval.expires_at.isoformat(),
        "tool_version": approval.tool_version,
        "trace": trace_of(job),
        "bound": digest.bound(approval.subject, effect, salts),
        "disclosed": disclosed(job, effect, salts),
    }


def started(job: Job, start: Start) -> events.Started:
    authority: events.Authority = (
        {"digest": start.digest, "approvers": start.approvers} if start.digest else {"grants": start.grants}
    )
    return {**evidence_of(job, start.decision), **authority, "attempt": job.call.attempts + 1}


def retried(job: Job, failure: Failure) -> events.Retried:
    return {"attempt": job.call.attempts + 1, "error": _error(job, failure), "trace": trace_of(job)}


def postponed(job: Job, failure: Failure) -> events.Postponed:
    return {"error": _error(job, failure), "trace": trace_of(job)}


def _error(job: Job, failure: Failure) -> events.Error:
    message = redactor_for(job).text(sanitize(failure.message))
    return {"class": failure.error_class, "code": failure.code, "message": message}
