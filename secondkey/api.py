"""The REST API. Every router is mounted here with its authentication, so no route can forget it."""

import logging
from collections.abc import Callable
from functools import wraps
from http import HTTPStatus
from inspect import iscoroutinefunction
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import URLPattern
from ninja.errors import HttpError, ValidationError
from ninja.parser import Parser
from ninja.security import HttpBearer

import approvals.api
import audit.api
import secondkey.analysis.totals_api
from accounts.bearers import user_token
from accounts.models import Role, User
from dispatch.api import calls, connections, plans, runs, tools, turns
from dispatch.api.auth import AgentKey
from dispatch.values.strict import StrictError, parse_envelope, sanitize
from secondkey.openapi import DocumentedAPI, tag_of
from secondkey_common.errors import Malformed, Refusal, TryLater, Unauthenticated, Unavailable
from secondkey_common.threads import OUTAGES
from secondkey_common.viewers import require_role

DESCRIPTION = """
Routes are under `/api/v1`, and take `Authorization: Bearer`. Agents use their key. Reviewers and auditors use
a [user token](../guides/accounts.md). Neither works on the other's routes, and an agent sees only its own
runs and calls.

A well-formed request gets a call object, even if the call is refused. A bad request gets an RFC 9457 problem:

| Status | Means |
|---|---|
| 400 | The body is not JSON. |
| 401 | The credential is not valid. |
| 403 | The credential may not do this, or may not act for that principal. |
| 404 | The object does not exist. |
| 405 | The route does not take that method. `Allow` has those that it does. |
| 408 | The body arrives too slowly. |
| 409 | The object's state has changed, or the run belongs to another principal. |
| 413 | The request is over a [limit](settings.md#limits). |
| 422 | A field is wrong or unknown. |
| 429, 503 | Send the same request again after `Retry-After`. |
"""
AGENTS_ROUTES = (tools, calls, turns, plans, runs, connections)
# Steps that pydantic puts in the path of a field that may have several types.
UNION_BRANCHES = ("constrained-str", "int", "Principal")
logger = logging.getLogger(__name__)


class UserToken(HttpBearer):
    def __init__(self, *roles: str) -> None:
        super().__init__()
        self.roles = roles

    def __call__(self, request: HttpRequest) -> User:
        if user := super().__call__(request):
            return user  # type: ignore[no-any-return]
        raise Unauthenticated("Send a valid user token as `Authorization: Bearer TOKEN`.")

    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        if found := user_token(token):
            require_role(found.user, *self.roles)
            request.token = found  # type: ignore[attr-defined]
        return found.user if found else None


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> Any:
        return parse_envelope(request.body)

    def parse_querydict(self, data: Any, list_fields: list[str], request: HttpRequest) -> dict[str, Any]:
        """A blank value, as in `?cursor=`, is an absent one."""
        given = super().parse_querydict(data, list_fields, request)
        return {name: value for name, value in given.items() if value != ""}


api = DocumentedAPI(
    title="Secondkey",
    version="1",
    description=DESCRIPTION,
    openapi_extra={"tags": [tag_of(module) for module in (*AGENTS_ROUTES, approvals.api, audit.api)]},
    auth=AgentKey(),
    parser=StrictParser(),
    urls_namespace="api",
)
for module in AGENTS_ROUTES:
    api.add_router("", module.router)
api.add_router("/approvals", approvals.api.router, auth=UserToken(Role.REVIEWER, Role.ADMIN))
api.add_router("/audit/total", secondkey.analysis.totals_api.router, auth=UserToken(Role.AUDITOR, Role.ADMIN))
api.add_router("/audit", audit.api.router, auth=UserToken(Role.AUDITOR, Role.ADMIN))


def problem(status: int, detail: str, **more: Any) -> JsonResponse:
    """RFC 9457."""
    body = {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        **more,
    }
    return JsonResponse(body, status=status, content_type="application/problem+json")


@api.exception_handler(Refusal)
def refuse(request: HttpRequest | None, refusal: Refusal) -> HttpResponse:
    response = problem(refusal.status, str(refusal))
    if isinstance(refusal, TryLater):
        response["Retry-After"] = refusal.seconds
    if isinstance(refusal, Unauthenticated):
        response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(HttpError)
def unreadable(request: HttpRequest, error: HttpError) -> HttpResponse:
    if isinstance(error.__cause__, StrictError):
        return refuse(request, Malformed(f"The body is {error.__cause__}."))
    return problem(error.status_code, str(error))


@api.exception_handler(ValidationError)
def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    errors = [{"path": _path(each["loc"]), "message": _message(each)} for each in error.errors[:20]]
    return problem(422, "; ".join(f"{each['path']}: {each['message']}" for each in errors), errors=errors)


@api.exception_handler(Exception)
def fault(request: HttpRequest, error: Exception) -> HttpResponse:
    if isinstance(error, OUTAGES):
        logger.warning("The database is unavailable: %s", error)
        return refuse(request, Unavailable("The database is unavailable. Send the same request again."))
    logger.exception("A fault while answering %s", request.path)
    return problem(500, "The gateway met a fault of its own.")


def routes() -> tuple[list[Any], str, str]:
    """Ninja answers a wrong method in plain text, before any exception handler."""
    patterns, *names = api.urls
    for pattern in patterns:
        assert isinstance(pattern, URLPattern)
        pattern.callback = _with_problems(pattern.callback)
    return patterns, names[0], names[1]


def _with_problems(view: Callable[..., Any]) -> Callable[..., Any]:
    def plain(request: HttpRequest, **parts: str) -> HttpResponse:
        return _as_problem(request, view(request, **parts))

    async def asynchronous(request: HttpRequest, **parts: str) -> HttpResponse:
        return _as_problem(request, await view(request, **parts))

    return wraps(view)(asynchronous if iscoroutinefunction(view) else plain)


def _as_problem(request: HttpRequest, response: HttpResponse) -> HttpResponse:
    if response.status_code != 405:
        return response
    allowed = ", ".join(sorted(response["Allow"].split(", ")))
    refusal = problem(405, f"This route takes {allowed}, not {request.method}.")
    refusal["Allow"] = allowed
    return refusal


def no_such_route(request: HttpRequest) -> HttpResponse:
    return problem(404, "There is no such route. They are listed at /api/v1/docs.")


no_such_route.csrf_exempt = True  # type: ignore[attr-defined]


def _path(location: tuple[Any, ...]) -> str:
    steps = location[2:] if location[0] == "body" else location[1:]
    return str(sanitize(".".join(str(step) for step in steps if step not in UNION_BRANCHES))) or "the body"


def _message(error: dict[str, Any]) -> str:
    if error["type"] in ("model_type", "model_attributes_type"):
        return "Input should be an object"
    return str(sanitize(error["msg"].removeprefix("Value error, ")))
