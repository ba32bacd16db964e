"""Requests to an authorization server. oauthlib writes and reads them, and the egress door carries them."""

import base64
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote_plus

from oauthlib.common import add_params_to_qs, add_params_to_uri
from oauthlib.oauth2 import OAuth2Error, WebApplicationClient
from oauthlib.oauth2.rfc6749.parameters import parse_token_response, prepare_token_request

from dispatch.catalog.schema.http import CredentialConfig
from dispatch.catalog.schema.sandbox import host_of
from sandbox.egress import Credential, Denied, Door, EgressError, Request, Response
from secondkey_common.errors import Refusal
from secondkey_common.threads import release_connection

TIMEOUT = 10
MAX_ANSWER_BYTES = 256 * 1024
LONGEST_LIFETIME = 10 * 365 * 86400
# A discovered host that the catalog does not name must be a public one, on the port of HTTPS.
PUBLIC = "*:443"
# Only so much of an error reaches a page or a model: it leaves no room for prose.
ERROR_CODE = re.compile(r"[a-z_]{1,40}")
_TOKEN = re.compile(r"[ -~]+")


class ProviderError(Refusal):
    """Its message names no address and repeats none of the provider's prose."""

    status = 502

    def __init__(self, message: str, *, code: str = "", may_pass: bool = False) -> None:
        super().__init__(message)
        self.code, self.may_pass = code, may_pass


@dataclass(frozen=True)
class Client:
    """The gateway as one authorization server knows it. A connection keeps the one that made it."""

    token_url: str
    client_id: str
    authorize_url: str = ""
    revoke_url: str = ""
    account_url: str = ""
    issuer: str = ""
    sends_issuer: bool = False  # RFC 9207
    resource: str = ""
    auth: str = "basic"
    scopes: Sequence[str] = ()
    issued_secret: str = field(default="", repr=False)  # from dynamic registration


@dataclass(frozen=True)
class Tokens:
    access: str = field(repr=False)
    refresh: str = field(repr=False)
    lifetime: int | None
    id_token: str = field(repr=False)


@dataclass(frozen=True)
class Provider:
    entry: CredentialConfig
    secret: Callable[[str], str | None]

    def send(self, request: Request, *credentials: Credential) -> Response:
        entry, config = self.entry, self.entry.oauth
        named = (config.token_url, config.revoke_url, config.account_url, config.issuer)
        allowed = [*entry.hosts, *(host_of(url) for url in named if url), *[PUBLIC] * (not config.token_url)]
        client_cert = self.secret(entry.client_cert) if entry.client_cert else None
        tls = Credential(entry.hosts, "", "", None, entry.ca, client_cert)
        door = Door(allowed, [tls, *credentials], max_bytes=MAX_ANSWER_BYTES)
        release_connection()
        try:
            headers = {"Accept": "application/json", **request.headers}
            return door.send(replace(request, headers=headers), timeout=TIMEOUT)
        except Denied as error:
            advice = "An operator can name a private one as the credential's issuer."
            raise ProviderError(
                f"The authorization server may not be reached. {error.message} {advice}", code="egress_denied"
            ) from None
        except EgressError as error:
            message = f"The authorization server could not be reached. {error.message}"
            raise ProviderError(message, may_pass=True) from None

    def authorization_url(self, client: Client, *, redirect_uri: str, state: str, verifier: str) -> str:
        """Not `prepare_request_uri`, which refuses a provider on loopback."""
        parameters = {
            **self.entry.oauth.params,
            "response_type": "code",
            "client_id": client.client_id,
            "redirect_uri": redirect_uri,
            "scope": " ".join(client.scopes),
            "resource": client.resource,
            "state": state,
            "code_challenge": WebApplicationClient(client.client_id).create_code_challenge(verifier, "S256"),
            "code_challenge_method": "S256",
        }
        return str(add_params_to_uri(client.authorize_url, [each for each in parameters.items() if each[1]]))

    def tokens(self, client: Client, grant: str, **parameters: str) -> Tokens:
        body = prepare_token_request(grant, resource=client.resource, **parameters)
        response = self._post(client, client.token_url, body)
        if response.status >= 500 or response.status in (408, 429):
            raise ProviderError(f"The authorization server failed (HTTP {response.status}).", may_pass=True)
        try:
            answer = parse_token_response(response.body.decode("utf-8-sig"))
        except OAuth2Error as error:
            code = error.error if ERROR_CODE.fullmatch(str(error.error)) else "invalid_response"
            message = f"The authorization server gave no token ({code}, HTTP {response.status})."
            raise ProviderError(message, code=code, may_pass=code == "temporarily_unavailable") from None
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            answer = {}
        access, refresh, id_token = (
            each if isinstance(each := answer.get(name), str) else ""
            for name in ("access_token", "refresh_token", "id_token")
        )
        if response.status >= 300 or not _TOKEN.fullmatch(access):
            raise ProviderError(f"The authorization server's answer holds no token (HTTP {response.status}).")
        lifetime = answer.get("expires_in")
        return Tokens(access, refresh, lifetime and max(0, min(lifetime, LONGEST_LIFETIME)), id_token)

    def revoke(self, client: Client, token: str, kind: str) -> bool:
        """RFC 7009."""
        body = add_params_to_qs("", [("token", token), ("token_type_hint", kind)])
        return self._post(client, client.revoke_url, body).status == 200

    def _post(self, client: Client, url: str, body: str) -> Response:
        headers, name = {"Content-Type": "application/x-www-form-urlencoded"}, self.entry.oauth.secret
        secret = self.secret(name) if name else client.issued_secret
        if name and not secret:
            raise ProviderError(f"An operator must set the secret {name}.")
        if secret and client.auth == "basic":  # RFC 6749, section 2.3.1
            pair = f"{quote_plus(client.client_id)}:{quote_plus(secret)}"
            headers["Authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        else:
            sent = {"client_id": client.client_id, "client_secret": secret}
            body = add_params_to_qs(body, [each for each in sent.items() if each[1]])
        return self.send(Request("POST", url, headers, body.encode()))


def json_in(response: Response) -> dict[str, Any]:
    """Empty unless it succeeded, with an object."""
    try:
        value = json.loads(response.body) if response.status in (200, 201) else None
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
