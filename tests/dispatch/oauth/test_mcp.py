"""A remote server made with the official SDK, which is its own authorization server."""

import re
import secrets
import socket
import threading
import time

import pytest
import uvicorn
from django.conf import settings
from django.test import override_settings
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken

from accounts.actions import set_secret
from dispatch.catalog.schema.http import CredentialConfig
from dispatch.oauth.connections import client_of, provider_of
from dispatch.oauth.provider import ProviderError
from examples.oauth.provider import CLIENT_ID, CLIENT_SECRET
from tests.support.clients import http
from tests.support.mcp import import_mcp
from tests.support.oauth import Browser
from tests.support.upstream import scripted_upstream
from tests.support.waiting import eventually


class Accounts:
    """It consents at once, as `signed_in`."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh, self.signed_in = {}, {}, {}, {}, "ada"

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code, asked = secrets.token_hex(16), params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code,
            client_id=client.client_id,
            expires_at=time.time() + 60,
            subject=self.signed_in,
            **asked,
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_refresh_token(self, client, token):
        return self.refresh.pop(token, None)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def exchange_authorization_code(self, client, grant, scopes=None):
        access, refresh = secrets.token_hex(16), secrets.token_hex(16)
        terms = grant.model_dump(include={"client_id", "scopes", "resource", "subject"})
        self.access[access], self.refresh[refresh] = (
            AccessToken(token=access, **terms),
            RefreshToken(token=refresh, **terms),
        )
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)

    exchange_refresh_token = exchange_authorization_code


@pytest.fixture
def remote():
    accounts = Accounts()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        accounts.url = f"{origin}/mcp"
        auth = AuthSettings(
            issuer_url=origin,
            resource_server_url=accounts.url,
            validate_token_resource=True,
            required_scopes=["notes"],
            client_registration_options=ClientRegistrationOptions(enabled=True),
            revocation_options=RevocationOptions(enabled=True),
        )
        accounts.required = auth.required_scopes
        server = MCPServer("notes", log_level="WARNING", auth=auth, auth_server_provider=accounts)

        @server.tool()
        def whoami() -> str:
            """Say who is asking."""
            return get_access_token().subject

        running = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_config=None))
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        try:
            eventually(lambda: running.started)
            yield accounts
        finally:
            running.should_exit = True
            thread.join(60)


def connect(browser, link):
    page = browser.get(browser.begin(link), follow_redirects=True)
    assert "is now connected" in page.text, page.text


def guard(cast, remote, browser, *options):
    """As an operator does: import, follow the link, import again, apply."""
    command = (cast, None, "--server", "notes", "--url", remote.url, *options)
    connect(browser, re.search(r"http\S+/connect/\S+", import_mcp(*command).stderr)[0])
    assert (result := import_mcp(*command)).exit_code == 0, result.stderr
    cast.apply((cast.folder / "secondkey.yaml").read_text())


def whoami(cast, principal):
    call = cast.agent.call("whoami", {}, on_behalf_of=principal, run=secrets.token_hex(4))
    return cast.approved(call) if call["status"] == "pending_approval" else call


def test_each_principal_connects_through_discovery_and_one_registration(cast, remote, ada):
    guard(cast, remote, ada, "--oauth", "principal", "--as", "ada")
    remote.signed_in = "bob"
    connect(Browser(cast.new_person("bob").user), whoami(cast, "bob")["connect_url"])
    remote.access.clear()

    assert [whoami(cast, name)["content"] for name in ("ada", "bob", "ada")] == ["ada", "bob", "ada"]
    assert [each.application_type for each in remote.clients.values()] == ["native"]
    assert {(each.resource, *each.scopes) for each in remote.access.values()} == {(remote.url, "notes")}


def test_a_shared_account_serves_every_principal(cast, remote):
    remote.signed_in = "team"
    guard(cast, remote, Browser(cast.admin.user), "--oauth", "tenant")

    assert whoami(cast, "bob")["content"] == "team"


def test_a_server_that_forgot_the_gateway_registers_it_again(cast, remote, ada):
    guard(cast, remote, ada, "--oauth", "principal", "--as", "ada")
    remote.access.clear()
    remote.clients.clear()

    connect(ada, whoami(cast, "ada")["connect_url"])

    assert whoami(cast, "ada")["content"] == "ada"


def test_a_challenge_for_more_scopes_asks_the_principal_for_them(cast, remote, ada):
    guard(cast, remote, ada, "--oauth", "principal", "--as", "ada")
    for each in remote.access.values():
        each.scopes = []
    assert whoami(cast, "ada")["connect_url"] is None  # these were asked for, so asking again cannot help

    remote.required.append("notes.write")
    connect(ada, whoami(cast, "ada")["connect_url"])

    assert whoami(cast, "ada")["content"] == "ada"


@pytest.fixture
def metadata():
    with scripted_upstream() as server:
        server.resource = {"resource": f"{server.url}/mcp", "authorization_servers": [f"{server.url}/id"]}
        server.issuer = {
            "issuer": f"{server.url}/id",
            "token_endpoint": f"{server.url}/token",
            "authorization_endpoint": f"{server.url}/authorize",
            "code_challenge_methods_supported": ["S256"],
            "client_id_metadata_document_supported": True,
        }
        server.routes["GET /.well-known/oauth-protected-resource"] = (200, server.resource)
        server.routes["GET /id/.well-known/openid-configuration"] = (200, server.issuer)
        yield server


def discovered(tenant, server, **oauth):
    entry = CredentialConfig(hosts=[server.host], oauth2={"resource": f"{server.url}/mcp", **oauth})
    return client_of(provider_of(tenant, entry), tenant, "notes")


@pytest.mark.no_database
def test_a_gateway_on_https_is_known_by_its_metadata_document(cast, metadata):
    with override_settings(PUBLIC_URL="https://gateway.example"):
        client = discovered(cast.tenant, metadata)
    own = client.client_id.replace("https://gateway.example", settings.PUBLIC_URL)

    document = http().get(own).json()

    assert (document["client_id"], document["redirect_uris"]) == (
        own,
        [own.replace("client.json", "callback")],
    )


@pytest.mark.no_database
@pytest.mark.parametrize(
    ("part", "change", "told"),
    [
        ("resource", {"resource": "https://bank.example/mcp"}, "about another resource"),
        ("issuer", {"issuer": "https://bank.example"}, "names another issuer"),
        ("issuer", {"code_challenge_methods_supported": None}, "PKCE"),
        ("issuer", {"authorization_endpoint": "javascript:alert(1)"}, "no usable authorization_endpoint"),
        ("issuer", {}, "does not register clients"),
    ],
)
def test_metadata_that_cannot_be_trusted_is_refused(tenant, metadata, part, change, told):
    getattr(metadata, part).update(change)

    with pytest.raises(ProviderError, match=told):
        discovered(tenant, metadata)


@pytest.mark.no_database
def test_a_server_cannot_steer_the_gateway_to_a_private_host_or_steer_its_secret(tenant, metadata):
    with scripted_upstream() as private:
        with pytest.raises(ProviderError, match="another authorization server"):
            discovered(tenant, metadata, issuer=private.url, client_id="abc", secret="S")
        metadata.resource["authorization_servers"] = [private.url]
        with pytest.raises(ProviderError, match="may not be reached"):
            discovered(tenant, metadata)

        assert private.seen == []


@pytest.mark.no_database
def test_client_credentials_find_their_endpoint_and_name_the_resource(tenant, metadata, mail):
    set_secret(tenant, "S", CLIENT_SECRET, actor="cli")
    metadata.issuer["token_endpoint"] = f"{mail.url}/token"
    oauth = {
        "issuer": f"{metadata.url}/id",
        "client_id": CLIENT_ID,
        "secret": "S",
        "resource": f"{metadata.url}/mcp",
    }
    provider = provider_of(tenant, CredentialConfig(hosts=[metadata.host, mail.host], oauth2=oauth))

    tokens = provider.tokens(client_of(provider, tenant, "notes"), "client_credentials")

    assert (tokens.access in mail.access_tokens, mail.grants[0]["resource"]) == (True, oauth["resource"])
