"""A mail service with its own OAuth authorization server, made with Authlib, to try the guide against.

pip install authlib flask; python provider.py [PORT]
"""

import os
import secrets
import sys
import time
from dataclasses import dataclass

from authlib.integrations.flask_oauth2 import AuthorizationServer
from authlib.oauth2.rfc6749 import grants
from authlib.oauth2.rfc7009 import RevocationEndpoint
from authlib.oauth2.rfc7636 import CodeChallenge
from flask import Flask, request

CLIENT_ID, CLIENT_SECRET = "secondkey", "example-client-secret"
CONSENT = """<!doctype html><html lang="en"><title>Example Mail</title>
<h1>Let Secondkey send mail as you?</h1>
<form method="post"><label>Account <input name="account"></label>
<button name="allow" value="1">Allow</button> <button>Deny</button></form>"""


class Client:
    def get_client_id(self):
        return CLIENT_ID

    def get_allowed_scope(self, scope):
        return scope or ""

    def check_client_secret(self, secret):
        return secrets.compare_digest(secret, CLIENT_SECRET)

    def check_redirect_uri(self, uri):
        return uri.startswith("http://127.0.0.1:")

    def check_endpoint_auth_method(self, method, endpoint):
        return method != "none"

    def check_response_type(self, response_type):
        return response_type == "code"

    def check_grant_type(self, grant_type):
        return True


@dataclass
class Issued:
    """A code or a token."""

    account: str | None
    scope: str
    ends: float = 0
    redirect_uri: str = ""
    code_challenge: str = ""
    code_challenge_method: str = ""
    is_revoked: bool = False

    def get_scope(self):
        return self.scope

    def get_redirect_uri(self):
        return self.redirect_uri

    def check_client(self, client):
        return True


def create_app():
    os.environ["AUTHLIB_INSECURE_TRANSPORT"] = "1"  # it serves this machine alone
    app, codes = Flask(__name__), {}
    app.access_tokens, app.refresh_tokens, app.sent = {}, {}, []
    app.config["OAUTH2_REFRESH_TOKEN_GENERATOR"] = True

    def save_token(token, asked):
        issued = Issued(asked.user, token.get("scope", ""), time.time() + token["expires_in"])
        app.access_tokens[token["access_token"]] = issued
        if "refresh_token" in token:
            app.refresh_tokens[token["refresh_token"]] = issued

    class CodeGrant(grants.AuthorizationCodeGrant):
        def save_authorization_code(self, code, asked):
            names = ("redirect_uri", "code_challenge", "code_challenge_method")
            codes[code] = Issued(asked.user, asked.payload.scope, 0, *map(asked.payload.data.get, names))

        def query_authorization_code(self, code, client):
            return codes.pop(code, None)

        def delete_authorization_code(self, code):
            pass

        def authenticate_user(self, code):
            return code.account

    class RefreshGrant(grants.RefreshTokenGrant):
        INCLUDE_NEW_REFRESH_TOKEN = True

        def authenticate_refresh_token(self, token):
            issued = app.refresh_tokens.pop(token, None)  # each works once
            return None if issued is None or issued.is_revoked else issued

        def authenticate_user(self, issued):
            return issued.account

        def revoke_old_credential(self, issued):
            issued.is_revoked = True

    class Revocation(RevocationEndpoint):
        def query_token(self, token, hint):
            return app.refresh_tokens.get(token) or app.access_tokens.get(token)

        def revoke_token(self, issued, asked):
            issued.is_revoked = True

    server = AuthorizationServer(app, lambda id: Client() if id == CLIENT_ID else None, save_token)
    server.register_grant(CodeGrant, [CodeChallenge(required=True)])
    server.register_grant(RefreshGrant)
    server.register_grant(grants.ClientCredentialsGrant)
    server.register_endpoint(Revocation)

    def acting():
        issued = app.access_tokens.get(request.authorization and request.authorization.token)
        if issued and not issued.is_revoked and issued.ends > time.time():
            return issued.account or CLIENT_ID
        return None

    @app.route("/authorize", methods=["GET", "POST"])
    def authorize():
        grant = server.get_consent_grant()
        if request.method == "GET":
            return CONSENT
        account = request.form["account"] if request.form.get("allow") else None
        return server.create_authorization_response(grant_user=account, grant=grant)

    @app.post("/token")
    def token():
        return server.create_token_response()

    @app.post("/revoke")
    def revoke():
        return server.create_endpoint_response("revocation")

    @app.get("/me")
    def me():
        return {"sub": account, "email": account} if (account := acting()) else ({}, 401)

    @app.post("/messages")
    def send():
        if not (account := acting()):
            return {}, 401
        app.sent.append({"from": account, **request.json})
        return app.sent[-1]

    return app


if __name__ == "__main__":
    create_app().run(port=int(sys.argv[1]) if sys.argv[1:] else 8300)
