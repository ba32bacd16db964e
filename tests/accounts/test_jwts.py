import secrets
import time
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import httpx2
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from django.conf import settings
from django.utils import timezone
from mcp.shared.auth import ProtectedResourceMetadata

from accounts import actions, jwks
from accounts.actions.trusts import trust_issuer
from accounts.bearers import agent_key
from accounts.models import AgentKey
from accounts.resource import scopes_for
from secondkey_common.errors import Forbidden, Refusal, Unavailable
from tests.support.clients import AgentClient, http
from tests.support.upstream import scripted_upstream


class Issuer:
    """A provider whose keys and JWTs a test controls."""

    def __init__(self, server):
        self.server, self.url = server, f"{server.url}/{secrets.token_hex(4)}"
        self.path = urlsplit(self.url).path
        metadata = {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        server.routes[f"GET {self.path}/.well-known/openid-configuration"] = (200, metadata)
        self.rotate()

    def rotate(self):
        self.key, self.kid = ec.generate_private_key(ec.SECP256R1()), secrets.token_hex(4)
        public = jwt.algorithms.ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        self.answer(200, {"keys": [public | {"kid": self.kid}]})

    def answer(self, status, content):
        self.server.routes[f"GET {self.path}/keys"] = (status, content)

    def issue(self, key=None, algorithm="ES256", kid=None, **claims):
        usual = {"iss": self.url, "azp": "app", "sub": "ann", "aud": f"{settings.PUBLIC_URL}/mcp"}
        claims = {"exp": time.time() + 300, **usual, **claims}
        present = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode(
            present, self.key if key is None else key or None, algorithm, {"kid": kid or self.kid}
        )


@pytest.fixture
def agent(tenant):
    return actions.add_agent(tenant, "bot", actor="cli", acts_for=["a*"])[0]


@pytest.fixture
def issuer():
    with scripted_upstream() as server:
        yield Issuer(server)


@pytest.fixture
def trust(agent, issuer):
    return trust_issuer(agent, issuer.url, "app", actor="cli", attribute_claims=["tier"])


def test_a_jwt_from_a_real_provider_names_the_principal(agent, provider):
    client, back = secrets.token_hex(8), "http://127.0.0.1/back"
    asked = {"client_id": client, "redirect_uri": back, "response_type": "code", "scope": "openid"}
    with httpx2.Client(base_url=provider) as there:
        there.put("/users/ann", json={"azp": client, "tier": "gold"})
        answer = there.post("/oauth2/authorize", params=asked, data={"sub": "ann"}).headers["location"]
        grant = {"grant_type": "authorization_code", "code": parse_qs(urlsplit(answer).query)["code"][0]}
        tokens = there.post(
            "/oauth2/token", data=grant | {"redirect_uri": back}, auth=(client, "secret")
        ).json()
    assert agent_key(tokens["id_token"]) is None
    trust_issuer(agent, provider, client, actor="cli", audience=client, attribute_claims=["tier"])
    assert agent_key(tokens["id_token"]).verified_principal == {"id": "ann", "attributes": {"tier": "gold"}}


def test_only_the_named_claims_reach_rules(trust, issuer):
    key = agent_key(issuer.issue(tier=["gold", 2], is_admin=True, locale="fr-FR"))
    assert key == trust
    assert key.verified_principal == {"id": "ann", "attributes": {"tier": ["gold", 2]}, "locale": "fr-FR"}


@pytest.mark.parametrize(
    "fault",
    [
        {"exp": 1},
        {"exp": None},
        {"exp": "soon"},
        {"exp": float("inf")},
        {"nbf": 2**40},
        {"aud": "another-service"},
        {"aud": None},
        {"iss": "https://id.example"},
        {"azp": "another-app"},
        {"azp": None},
        {"azp": ["app"]},
        {"azp": "app\0"},
        {"key": ec.generate_private_key(ec.SECP256R1())},
        {"key": "", "algorithm": "none"},
        {"key": "a shared secret that is long enough", "algorithm": "HS256"},
        {"kid": "unknown"},
    ],
    ids=lambda fault: "-".join(fault),
)
def test_a_faulty_jwt_is_nobodys(trust, issuer, fault):
    assert agent_key(issuer.issue(**fault)) is None


@pytest.mark.parametrize(
    "fault", [{"sub": None}, {"sub": "a\0"}, {"tier": "a\0"}, {"tier": 2**60}, {"tier": {}}]
)
def test_claims_that_rules_could_misread_are_refused(trust, issuer, fault):
    with pytest.raises(Forbidden, match=next(iter(fault))):
        agent_key(issuer.issue(**fault))


def test_a_services_jwt_need_name_no_principal(agent, issuer):
    trust_issuer(agent, issuer.url, "app", actor="cli", principal_claim="")
    assert agent_key(issuer.issue()).verified_principal is None


def test_revoking_the_trust_refuses_its_jwts_and_rotating_keys_does_not(agent, trust, issuer):
    actions.rotate_keys(agent, actor="cli", overlap=timedelta(0))
    assert agent_key(issuer.issue()) == trust
    actions.revoke_key(trust, actor="cli")
    assert agent_key(issuer.issue()) is None


def test_one_client_is_one_agent(agent, trust, issuer):
    with pytest.raises(Refusal, match="already trusts"):
        trust_issuer(agent, issuer.url, "app", actor="cli")


def test_an_issuer_is_tried_before_it_is_trusted(agent, issuer):
    issuer.answer(200, {"keys": []})
    for url, cause in [(issuer.url, "no usable key"), (f"{issuer.url}/x", "404"), ("id.example", "https")]:
        with pytest.raises(Refusal, match=cause):
            trust_issuer(agent, url, "app", actor="cli")


def test_unknown_keys_do_not_make_the_gateway_hammer_the_provider(trust, issuer):
    issuer.server.seen.clear()
    for number in range(20):
        agent_key(issuer.issue(kid=str(number)))
    assert len(issuer.server.seen) == 1


def test_the_providers_new_key_is_picked_up_and_its_old_one_dropped(trust, issuer, monkeypatch):
    monkeypatch.setattr(jwks, "PAUSE_SECONDS", 0)
    assert agent_key(old := issuer.issue()) == trust
    issuer.rotate()
    assert agent_key(issuer.issue()) == trust
    assert agent_key(old) is None


def test_known_keys_outlast_an_outage_for_a_while(trust, issuer, monkeypatch):
    agent_key(issuer.issue())
    issuer.answer(503, {})
    monkeypatch.setattr(jwks, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(jwks, "FRESH_SECONDS", 0)
    assert agent_key(issuer.issue()) == trust
    monkeypatch.setattr(jwks, "USABLE_SECONDS", 0)
    with pytest.raises(Unavailable):
        agent_key(issuer.issue())


def test_mcp_leads_a_client_to_the_issuer_and_then_takes_its_jwt(server, trust, issuer):
    def ask(**headers):
        headers["Accept"] = "application/json, text/event-stream"
        client = {
            "protocolVersion": "2025-06-18",
            "capabilities": {},
            "clientInfo": {"name": "app", "version": "1"},
        }
        greeting = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client}
        return http().post(f"{server}/mcp", json=greeting, headers=headers)

    # The scopes are those of the first issuer in any tenant, and other tests leave theirs.
    AgentKey.objects.exclude(issuer__in=["", issuer.url]).update(revoked_at=timezone.now())
    assert ask(Authorization=f"Bearer {issuer.issue()}").status_code == 200
    pointer = ask().headers["www-authenticate"].split('"')[1]
    metadata = ProtectedResourceMetadata.model_validate_json(http().get(pointer).content)
    assert str(metadata.resource) == f"{settings.PUBLIC_URL}/mcp"
    assert issuer.url in map(str, metadata.authorization_servers)
    assert metadata.scopes_supported == ["openid"]


@pytest.mark.parametrize(
    ("name", "terms", "scopes"),
    [
        ("https://login.microsoftonline.com/t/v2.0", {}, ["https://gateway.example/mcp/.default"]),
        ("https://login.microsoftonline.com/t/v2.0", {"scopes": ["api://a/b c"]}, ["api://a/b", "c"]),
        ("https://id.example", {"principal_claim": ""}, []),
    ],
)
def test_clients_are_told_of_scopes_that_the_provider_takes(agent, issuer, name, terms, scopes):
    client, keys = secrets.token_hex(4), f"{issuer.url}/keys"
    trust = trust_issuer(agent, name, client, actor="cli", jwks_url=keys, **terms)
    assert scopes_for(trust, "https://gateway.example/mcp") == scopes


@pytest.mark.parametrize("named", [None, "PS256"])
def test_an_rsa_key_verifies_every_rsa_algorithm_unless_it_names_one(agent, issuer, named):
    key = rsa.generate_private_key(65537, 2048)
    public = jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True) | {"kid": issuer.kid}
    issuer.answer(200, {"keys": [public | ({"alg": named} if named else {})]})
    trust_issuer(agent, issuer.url, "app", actor="cli")

    accepted = [each for each in jwks.RSA_ALGORITHMS if agent_key(issuer.issue(key, each))]
    assert accepted == ([named] if named else ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"])


def test_under_entra_the_principal_is_the_id_that_all_applications_share(trust, issuer):
    key = agent_key(issuer.issue(sub="another-for-each-application", oid="a-guid", tid="a-directory"))
    assert key.verified_principal["id"] == "a-guid"


def test_a_jwt_that_expires_during_the_hold_leaves_the_approval_standing(cast, shop, issuer, monkeypatch):
    cast.guard(shop)
    trust_issuer(cast.agent.row, issuer.url, "app", actor="cli")
    app = AgentClient(settings.PUBLIC_URL, issuer.issue(sub="ada"))
    call = app.refund(on_behalf_of=None)
    monkeypatch.setattr("accounts.jwts.CLOCK_SKEW_SECONDS", -3600)  # an hour passes
    assert app.get("/tools").status_code == 401
    assert cast.approved(call)["status"] == "succeeded"


def test_revoking_the_trust_during_the_hold_runs_nothing(cast, shop, issuer):
    cast.guard(shop)
    trust = trust_issuer(cast.agent.row, issuer.url, "app", actor="cli")
    call = AgentClient(settings.PUBLIC_URL, issuer.issue(sub="ada")).refund()
    actions.revoke_key(trust, actor="cli")
    cast.reviewer.approve(call)
    assert (cast.agent.outcome(call)["status"], shop.effects) == ("denied", [])


@pytest.mark.parametrize(("subject", "asserted"), [("ann", "ada"), ("ben", None)])
def test_a_jwt_names_one_principal_within_what_the_agent_may_act_for(
    server, trust, issuer, subject, asserted
):
    app = AgentClient(server, issuer.issue(sub=subject))
    assert app.post("/calls", {"tool": "any", "on_behalf_of": asserted}).status_code == 403


def test_keycloaks_nested_roles_can_be_an_attribute(agent, issuer):
    trust_issuer(agent, issuer.url, "app", actor="cli", attribute_claims=["realm_access.roles", "not.there"])
    key = agent_key(issuer.issue(realm_access={"roles": ["gold"]}))
    assert key.verified_principal["attributes"] == {"realm_access.roles": ["gold"]}
