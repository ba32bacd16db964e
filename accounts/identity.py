"""Single sign-on's settings. This is read while Django's settings load, so it imports no models."""

from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured
from pydantic import Field

from secondkey_common.variables import Flag, Variables, prefixed

PREFIX = "SECONDKEY_OIDC_"


@dataclass(frozen=True)
class SingleSignOn:
    issuer: str
    client_id: str
    client_secret: str
    groups_for_role: dict[str, list[str]]
    label: str = "single sign-on"
    tenant: str = "default"
    name_claim: str = ""
    groups_claim: str = "groups"
    scopes: str = "openid profile email"
    is_only_way: bool = False
    always_mfa: bool = False


def claim(claims: dict[str, Any], name: str) -> Any:
    """By its name, which may have dots, or by a path: Keycloak's roles are in `realm_access.roles`."""
    if name in claims:
        return claims[name]
    for key, inner in claims.items():
        if isinstance(inner, dict) and name.startswith(f"{key}."):
            return claim(inner, name.removeprefix(f"{key}."))
    return None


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


class _Given(Variables):
    """Set these to let people sign in with an OpenID Connect provider. See [the
    guide](../guides/identity.md#single-sign-on)."""

    model_config = prefixed(PREFIX)

    issuer: str = ""
    """The provider's issuer, such as `https://id.example`."""
    client_id: str = ""
    """The client id that the provider gave to Secondkey."""
    client_secret: str = Field(default="", repr=False)
    """That client's secret."""
    reviewers: str = ""
    """The provider's groups that get the reviewer role, separated by commas."""
    auditors: str = ""
    """The groups that get the auditor role."""
    admins: str = ""
    """The groups that get the admin role."""
    label: str = SingleSignOn.label
    """The button's text after "Continue with"."""
    tenant: str = SingleSignOn.tenant
    """The one tenant that it signs people in to."""
    name_claim: str = SingleSignOn.name_claim
    """A claim that people cannot edit. It gives a new user's name, and they are the principal of that name.
    Without it, the name comes from `preferred_username`, and makes nobody a principal."""
    groups_claim: str = SingleSignOn.groups_claim
    """Where the groups are, in the ID token or the user info. Dots reach into a nested claim."""
    scopes: str = SingleSignOn.scopes
    """The scopes to ask for. Add `groups` if your provider requires that scope."""
    only: Flag = False
    """`true` turns off passwords and passkeys, in every tenant. Sign-in links still work."""
    always_mfa: Flag = False
    """`true` says that the provider asks everyone for a second factor. Set it if the provider does so, but
    sends no `amr` claim."""


def single_sign_on() -> SingleSignOn | None:
    given = _Given.read()
    issuer, client_id = given.issuer, given.client_id
    if not (issuer or client_id or given.only):
        return None
    if not is_private_channel(issuer):
        raise ImproperlyConfigured(f"{PREFIX}ISSUER must look like https://id.example, not {issuer!r}.")
    if not client_id:
        raise ImproperlyConfigured(f"Set {PREFIX}CLIENT_ID as well as {PREFIX}ISSUER.")
    groups = {
        role: [group.strip() for group in names.split(",") if group.strip()]
        for role, names in (
            ("reviewer", given.reviewers),
            ("auditor", given.auditors),
            ("admin", given.admins),
        )
    }
    if not any(groups.values()):
        raise ImproperlyConfigured(
            f"Name the provider's groups in {PREFIX}REVIEWERS, {PREFIX}AUDITORS or {PREFIX}ADMINS. "
            "Without one, nobody could sign in."
        )
    same = given.model_dump(exclude={"reviewers", "auditors", "admins", "only"})
    return SingleSignOn(groups_for_role=groups, is_only_way=given.only, **same)
