"""Telling owners what others did to their accounts: on their pages, and by mail."""

import logging
from datetime import UTC, datetime, timedelta
from typing import Any

from django.conf import settings
from django.core.mail import EmailMessage, get_connection
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from accounts.mail import Mail
from accounts.models import Intervention, User
from audit.marks import describe

# Whoever took the account may be the first to dismiss a notice, so other browsers show it for this long.
AFTER_DISMISSAL = timedelta(days=90)
FIRST_RETRY = timedelta(minutes=1)
GIVE_UP = timedelta(days=7)
MAIL = """\
On {at:%d %B %Y at %H:%M} UTC, {deeds}.

This is about the Secondkey account {name} at {url}.
Whoever holds an account can vote in its name.

If you asked for this, there is nothing to do. If you did not, tell whoever runs
Secondkey, then set a new password, end your other sessions and revoke your
tokens at {url}/accounts/
"""
log = logging.getLogger(__name__)


def news_for(user: User) -> QuerySet[Intervention]:
    return user.interventions.filter(is_news=True).order_by("at")


def in_words(rows: QuerySet[Intervention]) -> list[dict[str, Any]]:
    """Newest first. Repeats are counted, so that many of one deed cannot bury another."""
    found: dict[str, dict[str, Any]] = {}
    for row in rows:
        words = _deeds(row)
        found[words] = {"words": words, "at": row.at, "times": found.pop(words, {"times": 0})["times"] + 1}
    return list(reversed(found.values()))


def unread(request: HttpRequest, user: User) -> list[dict[str, Any]]:
    rows = news_for(user).filter(Q(seen_at=None) | Q(seen_at__gt=timezone.now() - AFTER_DISMISSAL))
    if read_to := request.get_signed_cookie(_cookie(user), None):
        rows = rows.filter(at__gt=datetime.fromisoformat(read_to))
    return in_words(rows)


def dismiss(user: User, up_to: datetime, response: HttpResponse) -> None:
    up_to = min(up_to, timezone.now()).astimezone(UTC)
    news_for(user).filter(at__lte=up_to, seen_at=None).update(seen_at=timezone.now())
    options: dict[str, Any] = {"secure": settings.SESSION_COOKIE_SECURE, "httponly": True, "samesite": "Lax"}
    response.set_signed_cookie(_cookie(user), up_to.isoformat(), max_age=AFTER_DISMISSAL, **options)


def _cookie(user: User) -> str:
    return f"{'__Host-' * settings.SESSION_COOKIE_SECURE}notices-{user.id}"


def _deeds(row: Intervention) -> str:
    # Where others stand behind the actor, each of their marks names the actor too.
    marks = [mark for mark in row.marks if "through" in mark] or row.marks
    return "; ".join(describe(mark, "your account") for mark in marks)


def send_mail() -> None:
    if (mail := settings.MAIL) is None:
        return
    for row in Intervention.objects.filter(mail_at__lte=timezone.now()).select_related("user")[:100]:
        now, this = timezone.now(), Intervention.objects.filter(id=row.id)
        # Setting the next attempt's time is what takes the row from other workers.
        if not this.filter(mail_at=row.mail_at).update(mail_at=now + FIRST_RETRY + (now - row.at)):
            continue
        left = [
            address for address in row.mail_to if now - row.at < GIVE_UP and not _sent(mail, row, address)
        ]
        if left:
            this.update(mail_to=left)
        else:
            this.update(mail_to=None, mail_at=None)


def _sent(mail: Mail, row: Intervention, address: str) -> bool:
    body = MAIL.format(at=row.at, deeds=_deeds(row), name=row.user.username, url=settings.PUBLIC_URL)
    connection = get_connection("django.core.mail.backends.smtp.EmailBackend", **mail.server)
    subject, headers = "Someone else changed your Secondkey account", {"Auto-Submitted": "auto-generated"}
    try:
        EmailMessage(subject, body, mail.sender, [address], connection=connection, headers=headers).send()
    except (OSError, ValueError) as error:  # smtplib's errors are OSErrors
        log.warning("Mail to the user %s was not sent: %r", row.user.username, error)
        return False
    return True
