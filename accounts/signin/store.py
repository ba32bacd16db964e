"""Django's session engine. Its own keeps each cookie in the database, so a copy could sign anyone in.

Here a row is found by a hash of its cookie, and encrypted under a key that takes the cookie to derive.
"""

import base64
import secrets
from contextlib import suppress
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.contrib.sessions.backends.base import SessionBase, UpdateError
from django.contrib.sessions.models import Session
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac


def row_key(cookie: str) -> str:
    return _derived("row", cookie)[:20].hex()  # the column holds 40 characters


def unexpired() -> QuerySet[Session]:
    return Session.objects.filter(expire_date__gt=timezone.now())


def _derived(purpose: str, cookie: str) -> bytes:
    return salted_hmac(f"secondkey.session.{purpose}", cookie, algorithm="sha256").digest()


def _cipher(cookie: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(_derived("data", cookie)))


class SessionStore(SessionBase):
    _session_key: str | None

    def exists(self, session_key: str) -> bool:
        return Session.objects.filter(pk=row_key(session_key)).exists()

    def load(self) -> dict[str, Any]:
        if (cookie := self.session_key) and (row := unexpired().filter(pk=row_key(cookie)).first()):
            with suppress(InvalidToken):
                return self.decode(_cipher(cookie).decrypt(row.session_data).decode())
        self._session_key = None  # so that nobody can choose the cookie of a new session
        return {}

    def create(self) -> None:
        cookie = secrets.token_hex(32)
        Session.objects.create(pk=row_key(cookie), **self._columns(cookie))
        self._session_key, self.modified = cookie, True

    def save(self, must_create: bool = False) -> None:
        if must_create or (cookie := self.session_key) is None:
            self.create()
        elif not Session.objects.filter(pk=row_key(cookie)).update(**self._columns(cookie)):
            raise UpdateError  # it was ended meanwhile, and stays so

    def _columns(self, cookie: str) -> dict[str, Any]:
        encrypted = _cipher(cookie).encrypt(self.encode(dict(self.items())).encode())
        return {"session_data": encrypted.decode(), "expire_date": self.get_expiry_date()}

    def delete(self, session_key: str | None = None) -> None:
        if cookie := session_key or self.session_key:
            Session.objects.filter(pk=row_key(cookie)).delete()

    @classmethod
    def clear_expired(cls) -> None:
        Session.objects.filter(expire_date__lte=timezone.now()).delete()
