from typing import Annotated, cast

from django.http import HttpRequest
from ninja import Query
from ninja.security import HttpBearer

from dispatch.api.callers import identify
from dispatch.calls.envelope import Caller
from secondkey_common.threads import in_pool

DEFAULT_WAIT = 30
LONGEST_WAIT = 300


class AgentKey(HttpBearer):
    async def __call__(self, request: HttpRequest) -> Caller:
        return await self.authenticate(request, request.headers.get("Authorization", ""))

    async def authenticate(self, request: HttpRequest, token: str) -> Caller:
        return await in_pool(identify, token)


def caller_of(request: HttpRequest) -> Caller:
    return cast(Caller, request.auth)  # type: ignore[attr-defined]


Wait = Annotated[
    float,
    Query(
        DEFAULT_WAIT,
        ge=0,
        le=LONGEST_WAIT,
        description=f"Seconds to wait: {DEFAULT_WAIT} by default, and {LONGEST_WAIT} at most.",
    ),
]
