"""Letting an agent present JWTs from an identity provider instead of a key."""

from collections.abc import Iterable
from datetime import timedelta

from django.db import IntegrityError, transaction

from accounts import events, names
from accounts.actions.common import described
from accounts.bearers import mint
from accounts.jwks import discover
from accounts.models import Agent, AgentKey
from audit.log import record
from secondkey_common.errors import Refusal


def trust_issuer(
    agent: Agent,
    issuer: str,
    client_id: str,
    *,
    actor: str,
    audience: str = "",
    jwks_url: str = "",
    principal_claim: str = "sub",
    attribute_claims: Iterable[str] = (),
    scopes: Iterable[str] = (),
    lifetime: timedelta | None = None,
) -> AgentKey:
    """With no `principal_claim`, a JWT stands only for the agent, as a key does."""
    if principal_claim and not agent.acts_for:
        raise Refusal(
            f"{agent.name} may act for nobody, so every JWT would be refused. "
            f"First run: secondkey agent change {agent.name} --acts-for '*'"
        )
    client_id = names.client_id(client_id)
    issuer, jwks_url = discover(issuer, jwks_url)
    terms: events.TrustTerms = {
        "audience": audience,
        "jwks_url": jwks_url,
        "principal_claim": principal_claim,
        "attribute_claims": sorted(attribute_claims),
        "scopes": names.scopes(scopes),
    }
    _, fields = mint("jwt_", lifetime)  # the text is thrown away: only a JWT leads to this row
    try:
        with transaction.atomic():
            key = AgentKey.objects.create(
                agent=agent, issuer=issuer, client_id=client_id, terms=terms, **fields
            )
            payload = events.Trust(
                agent=agent.name, issuer=issuer, client=client_id, **terms, **described(key)
            )
            record(events.KEY_ISSUED, agent.tenant_id, actor, payload)
    except IntegrityError:
        raise Refusal(
            f"An agent already trusts this issuer's client {client_id!r}. Revoke that first."
        ) from None
    return key
