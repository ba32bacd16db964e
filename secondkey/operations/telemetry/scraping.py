"""The /metrics endpoint."""

import hmac
import os

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_GET

from accounts.bearers import user_token
from accounts.models import Tenant
from secondkey_common.threads import in_pool

TEXT = "text/plain; version=0.0.4; charset=utf-8"


@require_GET
async def metrics(request: HttpRequest) -> HttpResponse:
    scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
    response = await in_pool(_answer, bearer.strip() if scheme.lower() == "bearer" else "")
    response["Cache-Control"] = "no-store"
    return response


def _answer(bearer: str) -> HttpResponse:
    if _is_instance_token(bearer):
        tenants = list(Tenant.objects.order_by("name").values_list("name", flat=True))
    elif token := user_token(bearer):
        if not token.user.has_role("auditor", "admin"):
            return HttpResponse("This needs the auditor or admin role.\n", TEXT, status=403)
        tenants = [token.user.tenant_id]
    else:
        message = "Send SECONDKEY_METRICS_TOKEN, or an auditor's token, as a bearer credential.\n"
        return HttpResponse(message, TEXT, status=401, headers={"WWW-Authenticate": "Bearer"})
    from secondkey.operations.telemetry.metrics import exposition  # nothing is imported until someone scrapes

    return HttpResponse(exposition(tenants), TEXT)


def _is_instance_token(bearer: str) -> bool:
    expected = settings.METRICS_TOKEN
    return bool(expected) and hmac.compare_digest(os.fsencode(expected), bearer.encode(errors="replace"))
