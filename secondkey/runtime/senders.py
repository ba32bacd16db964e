"""Whether a large body comes with a credential. This grants nothing: each route still authenticates."""

from enum import Enum, auto

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.http import parse_cookie

from accounts.bearers import agent_key, user_token
from accounts.signin.store import SessionStore
from secondkey_common.errors import Unauthenticated, Unavailable
from secondkey_common.threads import OUTAGES, in_pool


class Sender(Enum):
    KNOWN = auto()
    STRANGER = auto()  # such as someone whose session ended while they filled in a form


async def identify_sender(headers: dict[bytes, bytes], *, for_agent: bool) -> Sender:
    scheme, _, text = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    bearer = text.strip() if scheme.lower() == "bearer" else ""
    try:
        if not for_agent:
            return await in_pool(_person, bearer, headers.get(b"cookie", b"").decode("latin-1"))
        key = await in_pool(agent_key, bearer) if bearer else None
        if key:
            return Sender.KNOWN
    except OUTAGES as error:
        raise Unavailable("The database is unavailable. Send the same request again.") from error
    raise Unauthenticated("Send a valid agent key as `Authorization: Bearer KEY`.")


def _person(bearer: str, cookies: str) -> Sender:
    session = parse_cookie(cookies).get(settings.SESSION_COOKIE_NAME, "")
    is_signed_in = SESSION_KEY in SessionStore(session)
    return Sender.KNOWN if is_signed_in or (bearer and user_token(bearer)) else Sender.STRANGER
