"""Agents that present a JWT from the operator's identity provider."""

import logging
from typing import Any

import jwt
from django.conf import settings

from accounts.identity import claim
from accounts.jwks import RSA_ALGORITHMS, key_set
from accounts.models import AgentKey, in_force
from secondkey_common.errors import Forbidden

# Never a shared secret or `none`: the keys are public.
ALGORITHMS = [*RSA_ALGORITHMS, "ES256", "ES384", "ES512", "EdDSA"]
CLIENT_CLAIMS = ("client_id", "azp", "cid", "appid")  # RFC 9068, OpenID Connect, Okta, Entra
CLOCK_SKEW_SECONDS = 30
MAX_LENGTH = 16 * 1024
log = logging.getLogger(__name__)


def trusted_key(text: str) -> AgentKey | None:
    """The trust that this JWT satisfies, carrying the principal that the JWT names."""
    if len(text) > MAX_LENGTH or not text.isascii():
        return None
    try:
        key = _claimed_trust(jwt.decode(text, options={"verify_signature": False}))
        claims = _verified(text, key)
    except jwt.PyJWTError as error:
        log.info("A JWT was refused: %r", error)
        return None
    if key.terms["principal_claim"]:
        key.verified_principal = _principal(claims, key)
    return key


def _claimed_trust(claims: dict[str, Any]) -> AgentKey:
    issuer, client = claims.get("iss"), next((claims[name] for name in CLIENT_CLAIMS if name in claims), None)
    trusts = AgentKey.objects.select_related("agent").filter(in_force())
    if (
        _is_name(issuer, 500)
        and _is_name(client, 200)
        and (key := trusts.filter(issuer=issuer, client_id=client).first())
    ):
        return key
    raise jwt.InvalidIssuerError("no agent trusts this issuer and client")


def _verified(text: str, key: AgentKey) -> dict[str, Any]:
    audience = key.terms["audience"] or [settings.PUBLIC_URL + path for path in ("", "/", "/mcp")]
    for signer in key_set(key.terms["jwks_url"]).find(jwt.get_unverified_header(text).get("kid")):
        try:
            return jwt.decode(
                text,
                signer,
                algorithms=ALGORITHMS,
                audience=audience,
                issuer=key.issuer,
                leeway=CLOCK_SKEW_SECONDS,
                options={"require": ["exp"]},
            )
        except (jwt.InvalidSignatureError, jwt.InvalidAlgorithmError):
            continue
    raise jwt.InvalidSignatureError("none of the provider's keys signed it")


def _principal(claims: dict[str, Any], key: AgentKey) -> dict[str, Any]:
    name = key.terms["principal_claim"]
    # Entra gives a person another `sub` in each application, so no reviewer would be recognised by it.
    if name == "sub" and "oid" in claims and "tid" in claims:
        name = "oid"
    principal_id = claim(claims, name)
    if not _is_name(principal_id, 200):
        raise Forbidden(f"The JWT's {name!r} claim must name the principal, in 1 to 200 characters.")
    if name == "email" and claims.get("email_verified", claims.get("xms_edov")) in (False, "false"):
        raise Forbidden("The identity provider has not verified the JWT's email.")
    named = {each: claim(claims, each) for each in key.terms["attribute_claims"]}
    attributes = {each: value for each, value in named.items() if value is not None or each in claims}
    for each, value in attributes.items():
        if not all(map(_is_plain, value if isinstance(value, list) else [value])):
            raise Forbidden(
                f"The JWT's {each!r} claim must be text, a whole number, a boolean or a list of them."
            )
    locale = {"locale": claims["locale"]} if _is_name(claims.get("locale"), 35) else {}
    return {"id": principal_id, "attributes": attributes, **locale}


def _is_name(value: object, longest: int) -> bool:
    return isinstance(value, str) and 0 < len(value) <= longest and value.isprintable()


def _is_plain(value: object) -> bool:
    """What rules and the digest can take exactly."""
    return value.isprintable() if isinstance(value, str) else isinstance(value, int) and abs(value) < 2**53
