"""The receivers import the outbox only when they are called, so that most commands never load the catalog."""

from typing import Any

from django.apps import AppConfig

from audit.events import Kind
from audit.signals import checkpoint_signed
from dispatch.signals import call_recorded, plan_gathered


def _on_call(call: Any, kind: Kind, payload: dict[str, Any], **_: Any) -> None:
    from approvals.notifications import outbox

    outbox.call_recorded(call, kind, payload)


def _on_plan(plan: Any, rounds: list[Any], **_: Any) -> None:
    from approvals.notifications import outbox

    outbox.plan_gathered(plan, rounds)


def _on_checkpoint(tenant: str, checkpoint: dict[str, Any], **_: Any) -> None:
    from approvals.notifications import outbox

    outbox.checkpoint_signed(tenant, checkpoint)


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        call_recorded.connect(_on_call)
        plan_gathered.connect(_on_plan)
        checkpoint_signed.connect(_on_checkpoint)
