"""The least that a durable gateway can do: commit a row, call the upstream, commit a row.

Django with no middleware and one SQL statement a commit, on Secondkey's own database settings.
Takes a port and the upstream's URL.
"""

import sys

import httpx2
import uvicorn
from django.conf import settings
from django.db import connection, transaction
from django.http import HttpResponse
from django.urls import path

from secondkey.startup import set_up_django
from secondkey_common import plain_sql

upstream = httpx2.Client(trust_env=False)


def commit(text):
    with transaction.atomic():
        plain_sql.execute("INSERT INTO floor (body) VALUES (%s)", text)


def relay(body):
    commit(body.decode())
    answer = upstream.post(sys.argv[2], content=body).text
    commit(answer)
    return answer


async def call(request):
    return HttpResponse(await in_pool(relay, request.body), content_type="application/json")


urlpatterns = [path("call", call)]

if __name__ == "__main__":
    set_up_django()
    from secondkey.asgi import agents
    from secondkey.instance import make_folder
    from secondkey_common.threads import in_pool

    settings.ROOT_URLCONF = __name__
    make_folder()
    with connection.cursor() as cursor:
        cursor.execute("CREATE TABLE floor (body text)")
    uvicorn.run(
        agents,
        port=int(sys.argv[1]),
        log_level="error",
        lifespan="off",
        interface="asgi3",
        timeout_keep_alive=600,
    )
