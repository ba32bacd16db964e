"""Telling MCP clients where to get a JWT (RFC 9728)."""

from django.conf import settings
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe

from accounts.models import AgentKey, in_force

METADATA_PATH = "/.well-known/oauth-protected-resource"


def challenge() -> str:
    """The WWW-Authenticate header for a 401 from /mcp."""
    return f'Bearer resource_metadata="{settings.PUBLIC_URL}{METADATA_PATH}/mcp"'


@require_safe
def metadata(request: HttpRequest, resource: str) -> JsonResponse:
    issuers = set(AgentKey.objects.filter(in_force()).exclude(issuer="").values_list("issuer", flat=True))
    if not issuers:
        return JsonResponse({"detail": "No identity provider is trusted. Use an agent's key."}, status=404)
    document = {
        "resource": settings.PUBLIC_URL + resource,
        "resource_name": "Secondkey",
        "authorization_servers": sorted(issuers),
        "bearer_methods_supported": ["header"],
    }
    return JsonResponse(document, headers={"Access-Control-Allow-Origin": "*"})
