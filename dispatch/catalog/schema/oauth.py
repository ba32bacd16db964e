"""The `oauth2` section of a credential."""

from contextlib import suppress
from ipaddress import ip_address
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dispatch.catalog.schema.sandbox import host_of
from dispatch.values.units import Name, Section, as_sent
from sandbox.egress.hosts import HostPattern

# The gateway writes these itself.
OWN_PARAMETERS = {
    *("client_id", "client_secret", "code", "code_challenge", "code_challenge_method", "code_verifier"),
    *("grant_type", "redirect_uri", "refresh_token", "resource", "response_type", "scope", "state"),
}


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _endpoint(url: str) -> str:
    if not url.startswith("https://") and not (url.startswith("http://") and is_loopback(url)):
        raise ValueError("it must begin with https://, or with http:// for this machine alone")
    if "#" in url or " " in url or not url.isprintable():
        raise ValueError("it may not hold a # or a space")
    HostPattern.parse(host_of(url))
    return url


def _as_list(value: object) -> object:
    return value.split() if isinstance(value, str) else value


Endpoint = Annotated[str, AfterValidator(_endpoint)]
Scope = Annotated[str, Field(pattern=r"^[!#-\[\]-~]+$")]  # RFC 6749, section 3.3


class OAuthConfig(Section):
    per: Literal["tenant", "principal"] = "tenant"
    """With `principal`, each connects an account of their own."""
    grant: Literal["client_credentials", "authorization_code"] | None = None
    """By default `client_credentials`, if there is a `secret`, no `authorize_url` and no `per: principal`."""
    token_url: Endpoint | None = None
    """The provider's token endpoint. Without it, it is discovered."""
    authorize_url: Endpoint | None = None
    """The provider's authorization endpoint. It goes with `token_url`."""
    revoke_url: Endpoint | None = None
    """Where to revoke a token (RFC 7009). Without it, it is discovered."""
    account_url: Endpoint | None = None
    """A GET that says whose token it is, if no ID token does. Without it, it is discovered."""
    issuer: Endpoint | None = None
    """Where to discover the endpoints, if there is no `token_url`. An `iss` in the provider's answer must
    equal it."""
    resource: Name | None = None
    """What the token is for (RFC 8707). By default, an MCP server's `url`."""
    client_id: Annotated[Name, BeforeValidator(as_sent)] | None = None
    """The client that you registered."""
    secret: str | None = None
    """The name of the client's secret. A public client has none."""
    client_auth: Literal["basic", "post"] | None = None
    """`post` sends the secret in the form. By default `basic`, or as discovered."""
    scopes: Annotated[list[Scope], BeforeValidator(_as_list)] | None = None
    """What to ask for. By default nothing, or what an MCP server asks."""
    params: dict[Name, Annotated[str, BeforeValidator(as_sent)]] = {}
    """More parameters for the authorization request or, with client credentials, for the token request, such
    as `audience`."""
    confirm_url: Endpoint | None = None
    """Your application's page that confirms who is connecting, for principals who do not sign in."""

    @property
    def needs_consent(self) -> bool:
        """Whether a person connects an account, or the client acts as itself."""
        if self.grant:
            return self.grant == "authorization_code"
        return self.per == "principal" or bool(self.authorize_url) or not self.secret

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.needs_consent and (self.per == "principal" or self.authorize_url or not self.secret):
            raise ValueError("client credentials need a secret, and take no authorize_url or per: principal")
        if not self.client_id and (self.secret or self.token_url):
            raise ValueError("give the client_id that the provider issued")
        if self.client_id and not (self.token_url or self.issuer):
            raise ValueError("give token_url, or the issuer that this client is registered with")
        if self.needs_consent and self.token_url and not self.authorize_url:
            raise ValueError("give authorize_url to connect an account, or a secret for client credentials")
        if self.authorize_url and not self.token_url:
            raise ValueError("authorize_url goes with token_url")
        if self.confirm_url and self.per != "principal":
            raise ValueError("confirm_url goes with per: principal")
        if own := sorted(OWN_PARAMETERS & self.params.keys()):
            raise ValueError(f"params may not set {own[0]}, which the gateway sends itself")
        return self
