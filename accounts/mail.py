"""The mail server's settings. This is read while Django's settings load, so it imports no models."""

from dataclasses import dataclass, field
from email.utils import parseaddr
from typing import Any
from urllib.parse import unquote, urlsplit

from django.core.exceptions import ImproperlyConfigured
from pydantic import Field

from accounts.identity import is_loopback
from secondkey_common.variables import Variables

PORTS = {"smtp": 587, "smtps": 465}
TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class Mail:
    sender: str
    server: dict[str, Any] = field(repr=False)  # the options of Django's SMTP backend


class _Given(Variables):
    """These are used only to tell users that [someone else could hold their
    account](../guides/accounts.md#when-someone-else-could-hold-an-account).

    Mail goes to the user's address, and to any that was replaced in the last 30 days. Workers retry for a
    week, with growing pauses.
    """

    smtp_url: str = Field(default="", repr=False)
    """`smtp://user:password@mail.example:587`, which needs STARTTLS unless the host is loopback. Or
    `smtps://`, on port 465 by default. Certificates are checked."""
    mail_from: str = ""
    """The sender, such as `Secondkey <secondkey@shop.example>`."""


def mail_settings() -> Mail | None:
    given = _Given.read()
    url, sender = given.smtp_url, given.mail_from
    if not (url or sender):
        return None
    try:
        parts = urlsplit(url)
        host, usual_port, port = parts.hostname or "", PORTS[parts.scheme], parts.port
    except (KeyError, ValueError):
        host = ""
    if not host or parts.path.strip("/") or parts.query or parts.fragment:
        raise ImproperlyConfigured(
            "SECONDKEY_SMTP_URL must look like smtp://user:password@mail.example:587 or smtps://... "
            "Percent-encode any / ? # or @ in the password."
        )
    if "@" not in parseaddr(sender)[1]:
        raise ImproperlyConfigured("Set SECONDKEY_MAIL_FROM to the address that Secondkey's mail comes from.")
    server = {
        "host": host,
        "port": port or usual_port,
        "username": unquote(parts.username or ""),
        "password": unquote(parts.password or ""),
        "use_ssl": parts.scheme == "smtps",
        "use_tls": parts.scheme == "smtp" and not is_loopback(host),
        "timeout": TIMEOUT_SECONDS,
    }
    return Mail(sender, server)
