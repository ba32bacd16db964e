"""Single sign-on's settings. This is read while Django's settings load, so it imports no models."""

import os
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

PREFIX = "SECONDKEY_OIDC_"


@dataclass(frozen=True)
class SingleSignOn:
    issuer: str
    client_id: str
    client_secret: str
    groups_for_role: dict[str, list[str]]
    label: str = "single sign-on"
    tenant: str = "default"
    name_claim: str = "preferred_username"
    groups_claim: str = "groups"
    scopes: str = "openid profile email"
    is_only_way: bool = False


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_private_channel(url: str) -> bool:
    """Whether nobody on the network can read or change what this address answers."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    host = parts.hostname or ""
    return bool(host) and (parts.scheme == "https" or (parts.scheme == "http" and is_loopback(host)))


def _variable(name: str) -> str:
    return os.environ.get(PREFIX + name.upper(), "").strip()


def single_sign_on() -> SingleSignOn | None:
    issuer, client_id, only = _variable("issuer"), _variable("client_id"), _variable("only").lower()
    if only not in ("", "true", "false", "1", "0"):
        raise ImproperlyConfigured(f"{PREFIX}ONLY must be true or false, not {only!r}.")
    is_only_way = only in ("true", "1")
    if not (issuer or client_id or is_only_way):
        return None
    if not is_private_channel(issuer):
        raise ImproperlyConfigured(f"{PREFIX}ISSUER must look like https://id.example, not {issuer!r}.")
    if not client_id:
        raise ImproperlyConfigured(f"Set {PREFIX}CLIENT_ID as well as {PREFIX}ISSUER.")
    groups = {
        role: [group.strip() for group in _variable(f"{role}s").split(",") if group.strip()]
        for role in ("reviewer", "auditor", "admin")
    }
    if not any(groups.values()):
        raise ImproperlyConfigured(
            f"Name the provider's groups in {PREFIX}REVIEWERS, {PREFIX}AUDITORS or {PREFIX}ADMINS. "
            "Without one, nobody could sign in."
        )
    optional = ("label", "tenant", "name_claim", "groups_claim", "scopes")
    given = {name: value for name in optional if (value := _variable(name))}
    return SingleSignOn(
        issuer, client_id, _variable("client_secret"), groups, is_only_way=is_only_way, **given
    )
