"""Readiness, for load balancers. It tells a stranger only which part is down."""

from functools import cache
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import Error, connection
from django.http import HttpRequest, JsonResponse

from dispatch.threads import in_pool

if TYPE_CHECKING:
    from redis import Redis


async def ready(request: HttpRequest) -> JsonResponse:
    parts = await in_pool(lambda: {"database": _database_answers(), "broker": _broker_answers()})
    if all(parts.values()):
        return JsonResponse({"status": "ready", **parts})
    return JsonResponse({"status": "unavailable", **parts}, status=503, headers={"Retry-After": "1"})


def _database_answers() -> bool:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return False
    return True


def _broker_answers() -> bool:
    if not settings.REDIS_URL:
        return True  # it is this process's own memory
    from redis import RedisError

    try:
        return bool(_redis().ping())
    except RedisError:
        return False


@cache
def _redis() -> "Redis":
    from redis import Redis

    return Redis.from_url(settings.REDIS_URL, retry=None, **settings.REDIS_TIMEOUTS)
