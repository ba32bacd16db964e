"""From a bearer key to a caller, within its request rate."""

import math
import time
from functools import cache
from typing import Any

from django.conf import settings
from limits import RateLimitItemPerSecond
from limits.errors import StorageError
from limits.storage import storage_from_string
from limits.strategies import MovingWindowRateLimiter

from accounts.bearers import agent_key, note_use
from dispatch.calls.envelope import Caller
from dispatch.catalog.in_force import current_catalog
from dispatch.policy.rules import matches
from secondkey_common.errors import TryLater, Unauthenticated, Unavailable


def identify(authorization: str) -> Caller:
    scheme, _, text = authorization.partition(" ")
    key = agent_key(text.strip()) if scheme.lower() == "bearer" else None
    if key is None:
        raise Unauthenticated("Send a valid agent key as `Authorization: Bearer KEY`.")
    note_use(key)
    caller = Caller(key, current_catalog(key.agent.tenant_id))
    try:
        _count_request(caller)
    except StorageError as error:
        raise Unavailable("The request rate cannot be checked just now.") from error
    return caller


def _count_request(caller: Caller) -> None:
    agent = caller.agent
    for limit in caller.catalog.config.rate_limits:
        if matches(agent.name, limit.agents):
            rate = RateLimitItemPerSecond(limit.requests, math.ceil(limit.window))
            scope = (
                agent.tenant_id,
                agent.name if limit.per == "agent" else "",
                ",".join(limit.agents or ()),
            )
            if not _limiter().hit(rate, *scope):
                free_in = _limiter().get_window_stats(rate, *scope).reset_time - time.time()
                raise TryLater(
                    f"The limit is {limit.requests} requests in {limit.window:g} s for each {limit.per}.",
                    seconds=max(1, math.ceil(free_in)),
                )


@cache
def _limiter() -> MovingWindowRateLimiter:
    for_redis = {"retry": None, "key_prefix": f"{settings.REDIS_PREFIX}limits", **settings.REDIS_TIMEOUTS}
    options: dict[str, Any] = for_redis if settings.REDIS_URL else {}
    return MovingWindowRateLimiter(
        storage_from_string(settings.REDIS_URL or "memory://", wrap_exceptions=True, **options)
    )
