"""What agents get. These models describe the responses for OpenAPI; a test holds them to the real ones."""

from datetime import datetime
from typing import Any

from django.http import JsonResponse
from pydantic import BaseModel, Field

from dispatch.models import OPEN, Status


class Error(BaseModel):
    error_class: str = Field(alias="class")
    code: str
    message: str


class OpenApproval(BaseModel):
    url: str
    digest: str
    expires_at: datetime


class Attachment(BaseModel):
    media_type: str
    name: str
    data: str = Field(description="In base64.")


class CallObject(BaseModel):
    id: str
    provider_id: str | None
    tool: str
    run: str
    status: Status
    content: str = Field(description="The text to give the model, in every status.")
    data: Any
    attachments: list[Attachment]
    provenance: dict[str, Any] | None
    is_error: bool
    truncated: bool
    edited: bool
    joined: bool
    claimable: bool
    error: Error | None
    approval: OpenApproval | None


class Update(CallObject):
    messages: list[dict[str, Any]] = Field(description="To append after the turn's own messages.")


class TurnObject(BaseModel):
    done: bool
    calls: list[CallObject]
    messages: list[dict[str, Any]] | None
    stop_reason: str | None
    updates: list[Update]


class ToolList(BaseModel):
    tools: list[dict[str, Any]]


class BudgetReading(BaseModel):
    name: str
    per: str
    measure: str
    window: float | None
    limit: float
    used: float
    remaining: float


class RunObject(BaseModel):
    name: str
    principal: str | None
    labels: list[str]
    task: str | None
    toolset: str | None
    deadline: datetime | None
    outcome: str | None
    answer: str | None
    cancelled: bool
    usage: dict[str, float]
    budgets: list[BudgetReading]


class ClaimObject(BaseModel):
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
