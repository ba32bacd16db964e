"""The gateway's own addresses in the flow."""

from typing import Any

from django.conf import settings

from accounts.vault import keyed_hash


def link_key(link_id: str) -> str:
    return keyed_hash("connect", link_id)[:32]


def link_url(link_id: str) -> str:
    return f"{settings.PUBLIC_URL}/connect/{link_id}/{link_key(link_id)}"


def redirect_uri(tenant: str, credential: str) -> str:
    """One for each credential, so that no provider's code is taken for another's (RFC 9700, section 4.4)."""
    return f"{settings.PUBLIC_URL}/connect/{tenant}/{credential}/callback"


def metadata_url(tenant: str, credential: str) -> str:
    return f"{settings.PUBLIC_URL}/connect/{tenant}/{credential}/client.json"


def client_metadata(tenant: str, credential: str) -> dict[str, Any]:
    return {
        "client_name": "Secondkey",
        "redirect_uris": [redirect_uri(tenant, credential)],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }
