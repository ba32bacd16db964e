"""How much of a held call a user sees."""

from dataclasses import replace

from accounts.models import User
from approvals import access
from dispatch.digest import Shown
from dispatch.models import Approval
from dispatch.values.redaction import Redactor
from dispatch.work import Work, redacted_preview


def shown_to(user: User, approval: Approval) -> tuple[Shown, bool]:
    """What the round shows, and whether any of it is masked.

    Those who may vote have only the operator's `redact` fields masked, until they reveal them. Detection
    masks nothing from them, since a caller could use it to hide a payee. Others get the log's redaction.
    """
    shown = Shown.of(approval)
    fields = Work.as_started(approval.call).tool.config.redact
    hidden = [
        value for part in (shown.arguments, shown.resource) for value in Redactor(fields).hidden_in(part)
    ]
    may_vote = approval.state == Approval.State.OPEN and not access.why_no_seat(user, approval)
    redactor = Redactor(fields, detect=not may_vote, secrets=hidden)
    masked = replace(
        shown,
        preview=shown.preview and redacted_preview(shown.preview, redactor),
        **{
            name: redactor.value(getattr(shown, name))
            for name in ("arguments", "principal", "resource_id", "resource", "request")
        },
    )
    return replace(masked, salts={}), masked != shown
