"""A security scheme as a credential's `oauth2` section."""

from typing import Any
from urllib.parse import urljoin

from dispatch.catalog.schema.oauth import OAuthConfig
from dispatch.configuring.importers.openapi.references import Json

_DISCOVERY = "/.well-known/openid-configuration"
_SWAGGER_FLOWS = {"accessCode": "authorizationCode", "application": "clientCredentials"}


def oauth_for(scheme: Json, scopes: Any, base_url: str) -> Json | None:
    """Without its secret. None if the gateway cannot get the token itself, as in the implicit flow."""
    try:
        section = _endpoints(scheme, base_url)
        asked = [*scopes] if isinstance(scopes, list) else []
        if scopes := sorted({*asked, *["openid"] * ("issuer" in section)}):
            section["scopes"] = scopes
        section["client_id"] = "unknown"
        OAuthConfig.model_validate(section | {"secret": "unknown"})
    except (KeyError, TypeError, AttributeError, ValueError):
        return None
    return section


def _endpoints(scheme: Json, base_url: str) -> Json:
    """Each user's own account comes first, since it can do no more than that user."""

    def address(holder: Json, key: str) -> str:
        return urljoin(f"{base_url}/", str(holder[key])) if holder[key] else ""

    if scheme["type"] == "openIdConnect" and address(scheme, "openIdConnectUrl").endswith(_DISCOVERY):
        return {"per": "principal", "issuer": address(scheme, "openIdConnectUrl").removesuffix(_DISCOVERY)}
    flows = scheme.get("flows") or {_SWAGGER_FLOWS[scheme["flow"]]: scheme}
    if flow := flows.get("authorizationCode"):
        return {
            "per": "principal",
            "authorize_url": address(flow, "authorizationUrl"),
            "token_url": address(flow, "tokenUrl"),
        }
    return {"token_url": address(flows["clientCredentials"], "tokenUrl")}
