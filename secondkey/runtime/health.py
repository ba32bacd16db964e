"""Readiness, for load balancers. It tells a stranger only which part is down."""

import asyncio
import shutil
from functools import cache
from typing import TYPE_CHECKING

from django.conf import settings
from django.db import Error, connection
from django.http import HttpRequest, JsonResponse

from secondkey_common.threads import in_pool

if TYPE_CHECKING:
    from redis import Redis

# Less than a load balancer usually waits.
ANSWER_SECONDS = 3
LEAST_FREE_BYTES = 1024 * 1024


async def ready(request: HttpRequest) -> JsonResponse:
    database, broker = await asyncio.gather(_database_in_time(), asyncio.to_thread(_broker_answers))
    parts = {"database": database, "broker": broker, **({"disk": False} if _is_disk_full() else {})}
    if all(parts.values()):
        return JsonResponse({"status": "ready", **parts})
    return JsonResponse({"status": "unavailable", **parts}, status=503, headers={"Retry-After": "1"})


async def _database_in_time() -> bool:
    try:
        await asyncio.wait_for(in_pool(_ask_database), ANSWER_SECONDS)
    except (TimeoutError, Error):
        return False
    return True


def _is_disk_full() -> bool:
    if connection.vendor == "sqlite":
        return shutil.disk_usage(settings.DATA_FOLDER).free < LEAST_FREE_BYTES
    from secondkey.postgresql import is_disk_full

    return is_disk_full()


def _ask_database() -> None:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")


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
