"""How much of a held call a user sees."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from accounts.models import User
from approvals import access, rows
from approvals.diffs import of_preview
from audit.events import Kind
from audit.trace import events_of
from dispatch.calls.evidence import redacted_preview, secrets_in
from dispatch.calls.job import Job
from dispatch.models import Approval
from dispatch.policy.effect import Effect
from dispatch.values.paths import spell
from dispatch.values.redaction import Redactor
from dispatch.values.rows import unpack
from dispatch.values.strict import canonical
from secondkey_common.errors import Refusal

MASK = "[REDACTED:"


def revealed(approval: Approval) -> Effect:
    """All that anyone is ever shown of a round. A secret stays hidden, unless the model itself wrote it."""
    shown = approval.effect
    return replace(_redacted(shown, _least_redactor(approval)), arguments=shown.arguments)


def shown_to(user: User, approval: Approval) -> tuple[Effect, bool]:
    """What the round shows, and whether any of it is masked. Its `rows` are masked as they are read."""
    shown = revealed(approval)
    masked = _redacted(shown, _redactor(user, approval, shown))
    return masked, masked != shown or any(True for _ in _masks_in_rows(user, approval))


def redactor_of_rows(user: User, approval: Approval, *, is_revealed: bool) -> Redactor:
    return _least_redactor(approval) if is_revealed else _redactor(user, approval, approval.effect)


def _least_redactor(approval: Approval) -> Redactor:
    shown, job = approval.effect, Job.as_decided(approval.call)
    secrets = secrets_in(job.tool, job.secrets, {"principal": shown.principal, "resource": shown.resource})
    return Redactor(detect=False, secrets=secrets)


def _redactor(user: User, approval: Approval, shown: Effect) -> Redactor:
    """Those who may vote have only the operator's `redact` fields masked, until they reveal them.

    Detection masks nothing from them, since a caller could use it to hide a payee. Others get the log's.
    """
    job = Job.as_decided(approval.call)
    fields = job.tool.config.redact
    hidden = secrets_in(
        job.tool, job.secrets, {"args": shown.arguments, "principal": approval.call.principal}
    )
    hidden += [
        value for part in (shown.arguments, shown.resource) for value in Redactor(fields).hidden_in(part)
    ]
    may_vote = approval.state == Approval.State.OPEN and not access.why_no_seat(user, approval)
    return Redactor(fields, detect=not may_vote, secrets=hidden)


def _masks_in_rows(user: User, approval: Approval) -> Iterator[bool]:
    shown = approval.effect
    if shown.rows and (fields := Job.as_decided(approval.call).tool.config.redact):
        yield from rows.masks(
            unpack(shown.rows), fields, _redactor(user, approval, shown), _least_redactor(approval)
        )


def _redacted(shown: Effect, redactor: Redactor) -> Effect:
    names = ("arguments", "principal", "resource_id", "version", "resource", "request")
    return replace(
        shown,
        accounts=shown.accounts and redactor.value(shown.accounts),
        preview=redacted_preview(shown.preview, redactor),
        **{name: redactor.value(getattr(shown, name)) for name in names},
    )


def has_revealed(user: User, approval: Approval) -> bool:
    """The log is what remembers a reveal, so there is none without its record."""
    mine = {"user": user.name, "round": approval.round}
    events = events_of(approval.tenant_id, approval.call_id)
    return any(each["kind"] == Kind.CALL_REVEALED and each["payload"] == mine for each in events)


def must_reveal(user: User, approval: Approval, shown: Effect) -> bool:
    """Whether `shown` masks something that will run, which this user has yet to see."""
    hides = _what_runs(shown) != _what_runs(revealed(approval)) or any(_masks_in_rows(user, approval))
    return hides and not has_revealed(user, approval)


def _what_runs(shown: Effect) -> list[Any]:
    effect = None if shown.rows else of_preview(shown.preview)
    return [shown.arguments, shown.request, shown.resource_id, effect and effect.changes]


def unmasked(edited: Any, masked: Any, whole: Any, path: tuple[str, ...] = ()) -> Any:
    """An edit of masked arguments, in which a value that was sent back as it was shown keeps what it hid."""
    if masked == whole:
        return edited
    if canonical(edited) == canonical(masked):
        return whole
    if all(isinstance(each, dict) for each in (edited, masked, whole)):
        return {
            key: unmasked(value, masked.get(key), whole.get(key), (*path, key))
            for key, value in edited.items()
        }
    # Items of a list may have moved, so nothing says which hidden value a mask in it stands for.
    if MASK in canonical(edited):
        raise Refusal(f"{spell(path)} was changed but still holds a mask. Reveal it, and write it in full.")
    return edited
