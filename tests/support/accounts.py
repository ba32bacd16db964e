"""Users, page clients and events, for tests of accounts and settings."""

import base64
import json
import re
import secrets
import time
from html import unescape

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.test import Client

from accounts.actions import add_user
from audit.models import Event

PASSWORD = "plum trombone 41"


def visitor(user=None, **options):
    """A page client with an address of its own, so that tests do not share a rate limit."""
    address = f"2001:db8:{secrets.token_hex(2)}:{secrets.token_hex(2)}::1"
    client = Client(**{"HTTP_HOST": "127.0.0.1", "REMOTE_ADDR": address, **options})
    if user:
        client.force_login(user)
    return client


def new_user(tenant, name="ada", roles=("reviewer",), **fields):
    return add_user(tenant, name, actor="cli", roles=roles, **fields)


def sign_in(client, name, password=PASSWORD, **extra):
    return client.post("/accounts/login/", {"login": name, "password": password}, **extra)


def add_app(user):
    """The session in which the user added an authenticator app, and the app's next code."""
    sign_in(client := visitor(), user.username)
    secret = re.search(r">([A-Z2-7]{32})<", text_of(client.get("/accounts/app/add/")))[1]
    app = TOTP(base64.b32decode(secret), 6, SHA1(), 30)
    assert client.post("/accounts/app/add/", {"code": app.generate(time.time()).decode()}).status_code == 302
    return client, app.generate(time.time() + 30).decode()


def is_signed_in(client):
    return client.get("/accounts/").status_code == 200


def text_of(response):
    return unescape(response.content.decode())


def events(tenant, kind):
    found = Event.objects.filter(tenant=tenant, kind=kind).order_by("id")
    return [{"actor": event.actor, **json.loads(event.payload)} for event in found]


def whole_log(tenant):
    return " ".join(Event.objects.filter(tenant=tenant).values_list("payload", flat=True))
