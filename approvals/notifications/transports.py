"""One attempt at one delivery."""

import base64
import json
import re
from functools import cache

import httpx2
from apprise import Apprise, AppriseAsset, AppriseAttachment, NotifyFormat
from django.utils import timezone
from standardwebhooks import Webhook as Signer

from accounts.secrets import read_secret
from approvals.models import Delivery
from approvals.notifications.wording import compose
from dispatch.config.notifications import Channel, StoredSecret, Webhook
from dispatch.threads import release_connection
from dispatch.values.redaction import Redactor

TIMEOUT_SECONDS = 15
SHORTEST_SIGNING_KEY = 24
TYPES = {"checkpoint": "audit.checkpoint", "test": "gateway.test"}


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
    asset = AppriseAsset(
        app_id="Secondkey", app_desc="Secondkey", app_url="", image_url_mask="", image_url_logo=""
    )
    service = Apprise.instantiate(url, asset=asset)
    if service is None:
        raise Undelivered(f"The secret {channel.url.secret} is not an Apprise URL.")
    # A tenant's admin can set this URL, and must not be able to have the gateway's own files sent out.
    if any(isinstance(option, AppriseAttachment) and len(option) for option in vars(service).values()):
        raise Undelivered(f"The URL in {channel.url.secret} names a file, which is not allowed.")
    title, body = compose(delivery.event, delivery.data)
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


def send_to_webhook(delivery: Delivery, webhook: Webhook) -> None:
    signers = _signers(_read(delivery, webhook.signing), webhook.signing.secret)
    url, now = _read(delivery, webhook.url), timezone.now()
    kind = TYPES.get(delivery.event, f"call.{delivery.event}")
    body = json.dumps({"type": kind, "timestamp": delivery.created_at.isoformat(), "data": delivery.data})
    headers = {
        "content-type": "application/json",
        "webhook-id": delivery.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signer.sign(delivery.id, now, body) for signer in signers),
    }
    try:
        # Streamed, so that the answer's body is never read.
        with _client().stream("POST", url, content=body, headers=headers) as response:
            status, wait = response.status_code, response.headers.get("retry-after", "")
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol):
        raise Undelivered(f"The secret {webhook.url.secret} is not an http or https URL.") from None
    except httpx2.HTTPError as error:
        raise Undelivered(f"The endpoint could not be reached ({type(error).__name__}).") from None
    if not 200 <= status < 300:
        seconds = int(wait) if re.fullmatch("[0-9]{1,5}", wait) else 0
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


@cache
def _client() -> httpx2.Client:
    return httpx2.Client(timeout=TIMEOUT_SECONDS, follow_redirects=False, headers={"user-agent": "Secondkey"})
