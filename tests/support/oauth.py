"""The example's Authlib server on loopback, and a browser without a screen to go through its flow."""

import logging
import threading
from contextlib import contextmanager

import httpx2
from flask import request
from werkzeug.serving import make_server

from accounts.actions import set_secret
from examples.oauth.provider import CLIENT_ID, CLIENT_SECRET, create_app
from tests.support.browser import session_cookie


@contextmanager
def mail_provider():
    """`grants` has the form of each token request. `before_token` may answer one, or hold it up."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app = create_app()
    app.grants, app.before_token, app.after_token = [], lambda: None, lambda: None

    @app.before_request
    def before():
        if request.path == "/token":
            app.grants.append(request.form.to_dict())
            return app.before_token()
        return None

    @app.after_request
    def after(response):
        if request.path == "/token":
            app.after_token()
        return response

    @app.get("/echo")
    def echo():
        return {"you sent": request.headers["Authorization"]}

    server = make_server("127.0.0.1", 0, app, threaded=True)
    app.host = f"127.0.0.1:{server.port}"
    app.url = f"http://{app.host}"
    threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
    try:
        yield app
    finally:
        server.shutdown()
        server.server_close()


def mail_config(mail, **oauth):
    """Each principal's own account. A keyword that is None removes that key."""
    urls = {"authorize_url": "authorize", "token_url": "token", "revoke_url": "revoke", "account_url": "me"}
    oauth = {
        **{key: f"{mail.url}/{path}" for key, path in urls.items()},
        "per": "principal",
        "client_id": CLIENT_ID,
        "secret": "MAIL_SECRET",
        "scopes": ["mail.send"],
        **oauth,
    }

    def tool(method, path, **more):
        http = {"method": method, "url": f"{mail.url}/{path}", "credential": "mail"}
        schema = {"type": "object", "properties": {"to": {"type": "string"}}}
        return {"effect": "read" if method == "GET" else "write", "input": schema, "http": http, **more}

    return {
        "version": 1,
        "credentials": {
            "mail": {"hosts": [mail.host], "oauth2": {key: each for key, each in oauth.items() if each}}
        },
        "tools": {
            "me": tool("GET", "me", polled=True, retries=0),
            "echo": tool("GET", "echo", detect_secrets=False),
            "note": tool("POST", "messages"),
            "send": tool("POST", "messages", high_impact=True),
        },
        "rules": [{"name": "support", "roles": ["support"], "then": "allow"}],
    }


def guard_mail(cast, mail, **oauth):
    set_secret(cast.tenant, "MAIL_SECRET", CLIENT_SECRET, actor="cli")
    cast.apply(mail_config(mail, **oauth))


class Browser(httpx2.Client):
    def __init__(self, user=None):
        super().__init__(trust_env=False, verify=False, timeout=60)
        if user:
            cookie = session_cookie(user)
            self.cookies.set(cookie["name"], cookie["value"], domain="127.0.0.1")

    def submit(self, url, **fields):
        self.cookies.set("csrftoken", token := "t" * 32, domain="127.0.0.1")
        return self.post(url, data={"csrfmiddlewaretoken": token, **fields})

    def begin(self, link):
        """Where the link's button leads."""
        answer = self.submit(link)
        assert answer.status_code == 302, answer.text
        return answer.headers["location"]

    def consent(self, address, account):
        """The callback's address, not yet opened."""
        answer = self.post(address, data={"account": account, "allow": "1"})
        assert answer.status_code == 302, answer.text
        return answer.headers["location"]

    def connect(self, link, account="ada@mail.example"):
        answer = self.get(self.consent(self.begin(link), account))
        assert answer.status_code == 200, answer.text
