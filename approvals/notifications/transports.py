"""One attempt at one delivery."""

import base64
import json
import math
import re
import sys
import time

from apprise import Apprise, AppriseAsset, AppriseAttachment, NotifyBase, NotifyFormat
from apprise.plugins.email import NotifyEmail
from django.utils import timezone
from standardwebhooks import Webhook as Signer

from accounts.secrets import read_secret
from approvals.models import Delivery
from approvals.notifications.wording import compose
from dispatch.catalog.schema.notifications import Channel, Destination, StoredSecret, Webhook
from dispatch.kinds.http.answers import retry_after
from dispatch.values.redaction import Redactor
from sandbox.egress import Denied, Door, EgressError, Request
from sandbox.egress.requests import parsed
from sandbox.egress.watching import watching
from secondkey_common.threads import release_connection

TIMEOUT_SECONDS = 15
SHORTEST_SIGNING_KEY = 24
TYPES = {"checkpoint": "audit.checkpoint", "test": "gateway.test"}
_next_turn: dict[tuple[str, str], float] = {}


class Undelivered(Exception):
    """Its message is shown to admins, so it holds no address or secret."""

    def __init__(self, message: str, *, retry_after: int = 0, is_final: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.is_final = is_final


def _read(delivery: Delivery, stored: StoredSecret) -> str:
    value = read_secret(delivery.tenant_id, stored.secret)
    release_connection()  # the network may be slow
    if value is None:
        raise Undelivered(f"The secret {stored.secret} is not set.")
    return value.strip()


def send_to_channel(delivery: Delivery, channel: Channel) -> None:
    url = _read(delivery, channel.url)
    with watching(channel.private_hosts) as watch:
        try:
            _notify(delivery, channel, url)
        except Undelivered:
            if watch.has_denied:
                raise _out_of_bounds(channel) from None
            raise


def _out_of_bounds(destination: Destination) -> Undelivered:
    return Undelivered(
        f"The URL in {destination.url.secret} leads to an address that is not public. Name its host and port "
        "under `private_hosts` in the catalog. Link-local and metadata addresses are never allowed."
    )


def _can_be_watched(service: NotifyBase) -> bool:
    """Email and HTTP. Others use the machine's own devices and programs, or threads of their own."""
    modules = [sys.modules[each.__module__] for each in type(service).__mro__]
    plugins = [each for each in modules if each.__name__.startswith("apprise.plugins.")]
    return isinstance(service, NotifyEmail) or any(hasattr(each, "requests") for each in plugins)


def _notify(delivery: Delivery, channel: Channel, url: str) -> None:
    asset = AppriseAsset(
        app_id="Secondkey", app_desc="Secondkey", app_url="", image_url_mask="", image_url_logo=""
    )
    service = Apprise.instantiate(url, asset=asset)
    if service is None:
        raise Undelivered(f"The secret {channel.url.secret} is not an Apprise URL.")
    if not _can_be_watched(service):
        raise Undelivered(f"{service.service_name} is not allowed: a channel must use HTTP or email.")
    # A tenant's admin can set this URL, and must not be able to have the gateway's own files sent out.
    if any(isinstance(option, AppriseAttachment) and len(option) for option in vars(service).values()):
        raise Undelivered(f"The URL in {channel.url.secret} names a file, which is not allowed.")
    title, body = compose(delivery.event, delivery.data, service.body_maxlen)
    _keep_pace(delivery, service)
    complaints: list[str] = []
    if not Apprise(service, asset=asset).notify(
        body,
        title,
        body_format=NotifyFormat.TEXT,
        timeout=TIMEOUT_SECONDS,
        log_callback=lambda entry, _: complaints.append(entry.message),
    ):
        scrubbed = Redactor(secrets=re.split(r"[/:@?&=]", url)).text(" ".join(complaints[:1]))
        raise Undelivered(scrubbed or f"{service.service_name} did not take the message.")


def _keep_pace(delivery: Delivery, service: NotifyBase) -> None:
    """Slack takes one message a second. Apprise knows each service's pace, but not of earlier deliveries."""
    channel = delivery.tenant_id, delivery.destination
    time.sleep(max(0, _next_turn.get(channel, 0) - time.monotonic()))
    _next_turn[channel] = time.monotonic() + service.request_rate_per_sec  # in seconds, despite its name


def send_to_webhook(delivery: Delivery, webhook: Webhook) -> None:
    signers = _signers(_read(delivery, webhook.signing), webhook.signing.secret)
    url, now = _read(delivery, webhook.url), timezone.now()
    kind = TYPES.get(delivery.event, f"call.{delivery.event}")
    body = json.dumps({"type": kind, "timestamp": delivery.created_at.isoformat(), "data": delivery.data})
    headers = {
        "content-type": "application/json",
        "user-agent": "Secondkey",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signer.sign(delivery.id, now, body) for signer in signers),
    }
    try:
        address = parsed(url)
    except Denied:
        raise Undelivered(f"The secret {webhook.url.secret} is not an http or https URL.") from None
    if address.userinfo:
        pair = f"{address.username}:{address.password}".encode()
        headers["authorization"] = f"Basic {base64.b64encode(pair).decode()}"
    door = Door(["*:*", *webhook.private_hosts], max_bytes=0, owner=f"webhooks of {delivery.tenant_id}")
    request = Request("POST", str(address.copy_with(userinfo=b"")), headers, body.encode(), repeatable=True)
    try:
        response = door.send(request, timeout=TIMEOUT_SECONDS)
    except Denied:
        raise _out_of_bounds(webhook) from None
    except EgressError as error:
        raise Undelivered(f"The endpoint could not be reached. {error.message}") from None
    if not 200 <= (status := response.status) < 300:
        seconds = math.ceil(retry_after(response) or 0)
        raise Undelivered(f"The endpoint answered {status}.", retry_after=seconds, is_final=status == 410)


def _signers(text: str, name: str) -> list[Signer]:
    """Several keys, apart by spaces, all sign. That is how one is replaced without a gap."""
    try:
        keys = [base64.b64decode(each.removeprefix("whsec_"), validate=True) for each in text.split()]
    except ValueError:
        keys = [b""]
    if min(map(len, keys)) < SHORTEST_SIGNING_KEY:
        raise Undelivered(f"The secret {name} must be whsec_ and the base64 of at least 24 random bytes.")
    return [Signer(key) for key in keys]
