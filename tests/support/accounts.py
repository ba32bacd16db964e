"""Users, page clients and events, for tests of accounts and settings."""

import json
import secrets
from html import unescape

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


def is_signed_in(client):
    return client.get("/accounts/").status_code == 200


def text_of(response):
    return unescape(response.content.decode())


def events(tenant, kind):
    found = Event.objects.filter(tenant=tenant, kind=kind).order_by("id")
    return [{"actor": event.actor, **json.loads(event.payload)} for event in found]


def whole_log(tenant):
    return " ".join(Event.objects.filter(tenant=tenant).values_list("payload", flat=True))
