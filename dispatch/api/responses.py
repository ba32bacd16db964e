"""What agents get. These models describe the responses for OpenAPI; a test holds them to the real ones."""

from datetime import datetime
from typing import Any

from django.http import JsonResponse
from pydantic import BaseModel, ConfigDict, Field

from dispatch.policy.endings import OPEN, Status

# For each status: what it means, and the classes and codes of its errors.
STATUSES = {
    Status.QUEUED: ("It has had no effect yet.", ""),
    Status.RUNNING: ("The effect may have begun.", ""),
    Status.PENDING_APPROVAL: ("It is waiting for votes.", "`policy`: `approval_required`"),
    Status.SUCCEEDED: ("It ran, and has a result.", ""),
    Status.INVALID: (
        "The model can correct it.",
        "`model`: `unknown_tool`, `invalid_json`, `invalid_arguments`, `incomplete`",
    ),
    Status.DENIED: (
        "Policy does not allow it.",
        "`policy`: `forbidden`, `not_found_or_forbidden`, `budget_exhausted`, `repeated_call`, `frozen`, "
        "`deadline_exceeded`, `too_many_approvals`, `connection_required`",
    ),
    Status.REJECTED: ("A reviewer rejected it.", "`policy`: `rejected`"),
    Status.EXPIRED: ("It was not approved and started in time.", "`policy`: `expired`"),
    Status.STALE: ("The resource kept changing.", "`policy`: `stale`"),
    Status.CANCELLED: (
        "It was withdrawn, or needed a call that did not succeed.",
        "`policy`: `cancelled`, `dependency_failed`, `superseded`. `gateway`: `restored`",
    ),
    Status.FAILED: (
        "It failed. If it is a write, it had no effect.",
        "`tool`: `tool_error`, `timeout`, `invalid_result`, `conflict`, or the tool's own. "
        "`sandbox`: `out_of_memory`, `egress_denied`, `sandbox_unavailable` and [others](sandboxes.md). "
        "`gateway`: `internal_error`, `worker_lost`, `restored`, `missing_secret` and others, such as "
        "[OAuth's](oauth.md#when-a-connection-ends)",
    ),
    Status.UNKNOWN: (
        "A write may or may not have happened. It becomes `succeeded` or `failed` when its result arrives, "
        "or a person settles it.",
        "`tool`: `outcome_unknown`. Or the `sandbox` or `gateway` cause",
    ),
    Status.UNREPORTED: (
        "A [hook's call](coding-agents.md#events) was allowed, and no result came. A late result makes it "
        "`succeeded` or `failed`.",
        "`tool`: `unreported`",
    ),
}
_STATUS = "\n".join(
    [
        "One of the statuses below. There are no others.\n",
        "| Status | Meaning | `error.class`: codes |\n|---|---|---|",
        *(f"| `{status}` | {meaning} | {codes} |" for status, (meaning, codes) in STATUSES.items()),
    ]
)


class Described(BaseModel):
    # The string under each field is its description, on the OpenAPI page and in the manual.
    model_config = ConfigDict(use_attribute_docstrings=True)


class Error(Described):
    error_class: str = Field(alias="class")
    code: str
    message: str


class OpenApproval(Described):
    url: str
    digest: str
    expires_at: datetime


class Attachment(Described):
    media_type: str
    name: str
    data: str
    """In base64."""


class CallObject(Described):
    """The answer about one call. Ignore fields and codes that you do not know."""

    id: str
    """Secondkey's id for the call."""
    provider_id: str | None
    """The `id` that you sent."""
    tool: str
    """The tool's name."""
    run: str
    """The run's name."""
    status: Status = Field(description=_STATUS)
    content: str
    """The text to give the model, in every status."""
    data: Any
    """The tool's JSON, redacted. It is null if it was cut."""
    attachments: list[Attachment]
    """Images and files."""
    provenance: dict[str, Any] | None
    """The `tool`, the `call`, the time (`at`) and the tool's `labels`."""
    is_error: bool
    """False only for `succeeded`."""
    truncated: bool
    """The result was cut."""
    emulated: bool
    """A [model stood in](../guides/emulation.md) for the tool, and nothing really ran."""
    edited: bool
    """A reviewer changed the arguments."""
    joined: bool
    """The request [repeated](../concepts/policy.md#repeats) this earlier call."""
    claimable: bool
    """You may now claim this external call."""
    error: Error | None
    """Its `class`, `code` and `message`."""
    approval: OpenApproval | None
    """While it is held: `url`, `digest` and `expires_at`."""
    connect_url: str | None
    """With `connection_required`: where the principal [connects their account](oauth.md). Never give it to
    the model."""


class Update(CallObject):
    messages: list[dict[str, Any]]
    """To append after the turn's own messages."""


class PlanObject(Described):
    """Each route of a plan answers with this: 200 when it is `done`, and otherwise 202."""

    id: str
    """The plan's id."""
    done: bool
    """Every call has ended."""
    calls: list[CallObject]
    """A call object for each position."""
    approval: OpenApproval | None
    """The plan's `url`, `digest` and `expires_at` while its rows wait for votes, and otherwise null. If
    `wait` ends while rows are still being inspected, it is null too: ask again."""


class PlanOfTurn(Described):
    id: str
    approval: OpenApproval


class TurnObject(Described):
    """The status is 200 when it is `done`, and otherwise 202."""

    done: bool
    """Every call has ended."""
    calls: list[CallObject]
    """A call object for each call."""
    messages: list[dict[str, Any]] | None
    """Append these to the conversation. Null until `done`, unless you sent `partial`."""
    stop_reason: str | None
    """Null, or why the loop should stop: `budget_exhausted`, `repeated_call`, `frozen`, `deadline_exceeded`
    or `cancelled`."""
    updates: list[Update]
    """Calls that an earlier turn answered as waiting, and that have since ended. Each comes once, as a call
    object with `messages` of its own to append next."""
    plan: PlanOfTurn | None
    """`{"id", "approval"}` while its writes wait for votes as a plan, and otherwise null."""


class ToolList(Described):
    tools: list[dict[str, Any]]


class BudgetReading(Described):
    name: str
    per: str
    measure: str
    window: float | None
    limit: float
    used: float
    remaining: float


class HeldCall(Described):
    id: str
    provider_id: str | None
    tool: str
    alias: str
    status: Status


class RunObject(Described):
    """Each route of a run answers with this."""

    name: str
    """The run's name."""
    principal: str | None
    """The id of the principal that it belongs to, or null."""
    labels: list[str]
    """The labels that it carries."""
    task: str | None
    """As it was last set, or null."""
    toolset: str | None
    """As it was last set, or null."""
    deadline: datetime | None
    """As it was last set, or null."""
    outcome: str | None
    """As it was last set, or null."""
    answer: str | None
    """As it was last set, or null."""
    cancelled: bool
    """The run was cancelled."""
    held: list[HeldCall]
    """The last 200 calls that were put to reviewers, oldest first: `id`, `provider_id`, `status`, `tool`,
    and the `alias` that [listings](formats.md) give the tool."""
    usage: dict[str, float]
    """What it has used of each measure."""
    budgets: list[BudgetReading]
    """For each budget: `name`, `per`, `measure`, `window`, `limit`, `used` and `remaining`."""


class ClaimObject(Described):
    claim: str
    arguments: dict[str, Any]
    principal: dict[str, Any] | None
    idempotency_key: str
    timeout: float


CALL = {200: CallObject, 202: CallObject}


def respond(body: dict[str, Any], *, status: int = 200) -> JsonResponse:
    return JsonResponse(body, status=status, json_dumps_params={"ensure_ascii": False})


def respond_with_call(call: dict[str, Any]) -> JsonResponse:
    return respond(call, status=202 if call["status"] in OPEN else 200)
