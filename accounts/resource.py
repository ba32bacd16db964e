"""Telling MCP clients where to get a JWT (RFC 9728)."""

import re

from django.conf import settings
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from accounts.models import AgentKey, in_force

METADATA_PATH = "/.well-known/oauth-protected-resource"
ENTRA = re.compile(r"https://(login\.microsoftonline\.(com|us)|sts\.windows\.net|[\w-]+\.ciamlogin\.com)/")


def challenge() -> str:
    """The WWW-Authenticate header for a 401 from /mcp."""
    return f'Bearer resource_metadata="{settings.PUBLIC_URL}{METADATA_PATH}/mcp"'


def scopes_for(trust: AgentKey, resource: str) -> list[str]:
    """A client that is told of no scope sends none, and some providers refuse that."""
    if named := trust.terms.get("scopes"):
        return list(named)
    if ENTRA.match(trust.issuer):
        return [f"{resource}/.default"]  # Entra also refuses a scope that is not the resource's own
    return ["openid"] if trust.terms["principal_claim"] else []


@require_safe
def metadata(request: HttpRequest, resource: str) -> JsonResponse:
    trusts = AgentKey.objects.filter(in_force()).exclude(issuer="")
    issuers = sorted({trust.issuer for trust in trusts})
    if not issuers:
        return JsonResponse({"detail": "No identity provider is trusted. Use an agent's key."}, status=404)
    document = {
        "resource": settings.PUBLIC_URL + resource,
        "resource_name": "Secondkey",
        "authorization_servers": issuers,
        "bearer_methods_supported": ["header"],
    }
    # Clients go to the first issuer, which would refuse another's scopes.
    first = [trust for trust in trusts if trust.issuer == issuers[0]]
    if scopes := {scope for trust in first for scope in scopes_for(trust, settings.PUBLIC_URL + resource)}:
        document["scopes_supported"] = sorted(scopes)
    return JsonResponse(document, headers={"Access-Control-Allow-Origin": "*"})
