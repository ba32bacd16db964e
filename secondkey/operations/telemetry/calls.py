"""What telemetry may say about a call: ids, names that the operator chose, and closed sets of codes."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from django.db import transaction

from audit.events import Kind
from dispatch.models import Call
from dispatch.signals import call_recorded
from secondkey.operations.telemetry.logs import CALLS

UNKNOWN_TOOL = "(unknown)"
# Any other code of the `tool` class is the tool's own text.
TOOL_CODES = ("tool_error", "timeout", "invalid_result", "outcome_unknown", "conflict")

logger = logging.getLogger(CALLS)


def facts_of(call: Call) -> dict[str, Any]:
    facts = {
        "tenant": call.tenant_id,
        "call_id": call.id,
        "run_id": call.run_id,
        # With no effect, it named no tool of the catalog, so the name is the model's own text.
        "tool": call.tool if call.effect else UNKNOWN_TOOL,
        "status": str(call.status),
        "attempts": call.attempts,
        "trace_id": call.traceparent[3:35],
    }
    if call.error_class:
        is_own_code = call.error_class == "tool" and call.error_code not in TOOL_CODES
        facts |= {
            "error_class": call.error_class,
            "error_code": "tool_error" if is_own_code else call.error_code,
        }
    return facts


def when_finished(tell: Callable[[Call, dict[str, Any]], None], name: str) -> None:
    """Call `tell` once each call's end has committed. A fault in it is logged, and touches no call."""

    def receive(*, call: Call, kind: Kind, payload: dict[str, Any], **_: object) -> None:
        if kind == Kind.CALL_FINISHED:
            transaction.on_commit(partial(_safely, tell, call, payload))

    call_recorded.connect(receive, weak=False, dispatch_uid=name)


def log_endings() -> None:
    when_finished(_log, CALLS)


def _safely(tell: Callable[[Call, dict[str, Any]], None], call: Call, payload: dict[str, Any]) -> None:
    try:
        tell(call, payload)
    except Exception:
        logger.exception("The telemetry of %s was lost", call.id)


def _log(call: Call, _: dict[str, Any]) -> None:
    facts = facts_of(call)
    logger.info("%s %s: %s", call.id, facts["tool"], facts["status"], extra={"call": facts})
