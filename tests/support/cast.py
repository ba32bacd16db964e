"""The people and the agent of one tenant, made as they are first used."""

import json
import secrets
import threading
from functools import wraps

from django.conf import settings

from accounts.actions import add_agent, add_user, issue_token, set_secret
from accounts.models import Tenant
from audit.models import Event
from tests.support.clients import AgentClient, PersonClient
from tests.support.waiting import eventually


def new_tenant():
    return Tenant.objects.create(name=f"t-{secrets.token_hex(5)}").name


def made_once(make):
    """Like cached_property, which from Python 3.12 no longer keeps threads from each making one."""

    @wraps(make)
    def get(cast):
        with cast.lock:
            if make not in cast.made:
                cast.made[make] = make(cast)
            return cast.made[make]

    return property(get)


class Cast:
    def __init__(self, tenant, folder):
        self.tenant, self.folder = tenant, folder
        self.made, self.lock = {}, threading.Lock()

    def apply(self, config, files=None):
        """`config` is a dict or YAML text. `files` maps paths beside it to their text."""
        from dispatch.configuring.apply import apply_file

        text = config if isinstance(config, str) else json.dumps(config)
        for name, content in {"secondkey.yaml": text, **(files or {})}.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(content)
        return apply_file(self.tenant, self.folder / "secondkey.yaml", actor="cli")

    def guard(self, shop, **changes):
        """Put the shop behind the gateway. See WatchedShop.config."""
        set_secret(self.tenant, "SHOP_TOKEN", shop.token, actor="cli")
        self.apply(shop.config(**changes))

    def new_agent(self, name, roles=("support",), acts_for=("*",)):
        """A client with `.row`, its Agent, and `.bearer`, its key."""
        row, key = add_agent(self.tenant, name, roles=roles, acts_for=acts_for, actor="cli")
        client = AgentClient(settings.PUBLIC_URL, key)
        client.row = row
        return client

    def new_person(self, name, *roles, can_vote=True, **fields):
        """A client with `.user`, its User, and `.bearer`, its token."""
        user = add_user(self.tenant, name, roles=roles or ("reviewer",), actor="cli", **fields)
        client = PersonClient(settings.PUBLIC_URL, issue_token(user, can_vote=can_vote, actor=user.actor))
        client.user = user
        return client

    @made_once
    def agent(self):
        return self.new_agent("helper")

    @made_once
    def reviewer(self):
        return self.new_person("rita", "reviewer")

    @made_once
    def auditor(self):
        return self.new_person("audrey", "auditor", can_vote=False)

    @made_once
    def admin(self):
        return self.new_person("adam", "admin", can_vote=False)

    def approved(self, call):
        """Have the reviewer approve it, and return it once it has ended."""
        if self.reviewer.approval(call)["must_reveal"]:
            self.reviewer.post(f"/approvals/{call['id']}/reveal")
        response = self.reviewer.approve(call)
        assert response.status_code == 200, response.text
        return self.agent.outcome(call)

    def back_in_review(self, call):
        """The call object, once a call that has left review is waiting for votes again."""
        return eventually(
            lambda: (now := self.agent.now(call))["status"] not in ("queued", "running") and now
        )

    def events(self, call=None):
        """(kind, payload) for each of the tenant's events, or one call's, in order."""
        events = Event.objects.filter(tenant=self.tenant, **({"call_id": call["id"]} if call else {}))
        return [(event.kind, json.loads(event.payload or "null")) for event in events.order_by("id")]
