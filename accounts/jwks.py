"""Identity providers' public keys, fetched rarely."""

import logging
import threading
import time
from functools import cache
from typing import Any

import httpx2
import jwt

from accounts.identity import is_private_channel
from secondkey_common.errors import Refusal, Unavailable

FRESH_SECONDS = 300
USABLE_SECONDS = 3600  # while the provider cannot be reached
PAUSE_SECONDS = 10  # between fetches, however many JWTs name a key that is not there
RSA_ALGORITHMS = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]
log = logging.getLogger(__name__)


def _fetch(url: str) -> dict[str, Any]:
    if not is_private_channel(url):
        raise Refusal(f"{url!r} must be an https address.")
    try:
        document = httpx2.get(url, timeout=5).raise_for_status().json()
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
        raise Refusal(f"Cannot read {url}: {str(error).partition(chr(10))[0]}") from error
    if not isinstance(document, dict):
        raise Refusal(f"{url} does not hold a JSON object.")
    return document


def _fetch_keys(url: str) -> list[jwt.PyJWK]:
    published = _fetch(url).get("keys")
    listed = [key for key in published if isinstance(key, dict)] if isinstance(published, list) else []
    try:
        keys = jwt.PyJWKSet([each for key in listed for each in _for_each_algorithm(key)]).keys
    except jwt.PyJWTError as error:
        raise Refusal(f"{url} holds no usable key.") from error
    return [key for key in keys if key.public_key_use in (None, "sig")]


def _for_each_algorithm(key: dict[str, Any]) -> list[dict[str, Any]]:
    """`alg` is optional (RFC 7517), and PyJWT takes an RSA key without one to be for RS256 alone."""
    if key.get("kty") == "RSA" and not key.get("alg"):
        return [key | {"alg": algorithm} for algorithm in RSA_ALGORITHMS]
    return [key]


def discover(issuer: str, jwks_url: str = "") -> tuple[str, str]:
    """The issuer as its JWTs spell it, and the address of its keys, which is tried."""
    if not 0 < len(issuer) <= 500:
        raise Refusal("An issuer has 1 to 500 characters.")
    if not jwks_url:
        metadata = _fetch(f"{issuer.rstrip('/')}/.well-known/openid-configuration")
        named = str(metadata.get("issuer"))
        if named.rstrip("/") != issuer.rstrip("/"):
            raise Refusal(f"The provider at {issuer} calls itself {named!r}.")
        issuer, jwks_url = named, str(metadata.get("jwks_uri"))
    _fetch_keys(jwks_url)
    return issuer, jwks_url


class KeySet:
    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: list[jwt.PyJWK] = []
        self._fetched_at = self._tried_at = float("-inf")
        self._fetching = threading.Lock()

    def find(self, key_id: object) -> list[jwt.PyJWK]:
        """The keys that may have signed a JWT with this `kid`, or with none."""
        known = self._matching(key_id)
        is_due = not known or time.monotonic() - self._fetched_at > FRESH_SECONDS
        # A request that can be answered does not wait for another's fetch.
        if is_due and self._fetching.acquire(blocking=not known):
            try:
                self._refresh()
            finally:
                self._fetching.release()
        if time.monotonic() - self._fetched_at > USABLE_SECONDS:
            raise Unavailable("The identity provider's keys cannot be fetched.", seconds=PAUSE_SECONDS)
        return self._matching(key_id)

    def _matching(self, key_id: object) -> list[jwt.PyJWK]:
        if time.monotonic() - self._fetched_at > USABLE_SECONDS:
            return []
        return [key for key in self._keys if key_id in (None, key.key_id)]

    def _refresh(self) -> None:
        if time.monotonic() - self._tried_at < PAUSE_SECONDS:
            return
        try:
            self._keys, self._fetched_at = _fetch_keys(self._url), time.monotonic()
        except Refusal as error:
            log.warning("%s", error)
        self._tried_at = time.monotonic()


@cache
def key_set(url: str) -> KeySet:
    return KeySet(url)
