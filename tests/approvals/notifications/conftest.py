import base64
import json
import secrets

import pytest
from django.utils import timezone
from standardwebhooks import Webhook

from accounts.actions import set_secret
from approvals import upkeep
from approvals.models import Delivery
from approvals.notifications import sending
from tests.support.upstream import scripted_upstream
from tests.support.waiting import eventually


class Listener:
    """A loopback server that stands for every chat service and webhook endpoint of one tenant."""

    def __init__(self, server, tenant):
        self.server, self.tenant = server, tenant
        self.key = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        self.store("SIGNING", self.key)

    def store(self, name, value):
        set_secret(self.tenant, name, value, actor="cli")
        return {"secret": name}

    def answer(self, name, script):
        self.server.routes[f"POST /{name}"] = script

    def channel(self, name, **options):
        self.answer(name, (200, {}))
        url = self.store(name, f"json://{self.server.host}/{name}")
        return {name: {"url": url, "private_hosts": [self.server.host], **options}}

    def webhook(self, name, **options):
        self.answer(name, (204, b""))
        return {
            name: {
                "url": self.store(name, f"{self.server.url}/{name}"),
                "signing": {"secret": "SIGNING"},
                "private_hosts": [self.server.host],
                **options,
            }
        }

    @property
    def outbox(self):
        return Delivery.objects.filter(tenant_id=self.tenant).order_by("id")

    def settle(self):
        """Wait until nothing is due and no attempt is under way."""

        def is_quiet():
            upkeep.tick()
            waiting = self.outbox.filter(state="waiting")
            return all(each.error and each.due_at > timezone.now() for each in waiting)

        eventually(is_quiet)

    def retry_now(self):
        self.outbox.filter(state="waiting").update(due_at=timezone.now(), error="")
        self.settle()

    def requests(self, name):
        self.settle()
        return [seen for seen in self.server.seen if seen.target == f"/{name}"]

    def messages(self, name):
        return [json.loads(seen.body) for seen in self.requests(name)]

    def verified(self, name):
        return [Webhook(self.key).verify(seen.body, dict(seen.headers)) for seen in self.requests(name)]


@pytest.fixture
def listener(tenant, monkeypatch):
    # So that a retry happens only when a test asks, however slow the machine.
    monkeypatch.setattr(sending, "RETRY_SECONDS", [600] * len(sending.RETRY_SECONDS))
    with scripted_upstream() as server:
        listening = Listener(server, tenant)
        yield listening
        listening.outbox.delete()  # or their retries would go to whoever gets this port next
