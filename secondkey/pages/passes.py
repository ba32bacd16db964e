"""A socket's right to stay open. It ends with the session, the password or the role that gave it."""

from dataclasses import dataclass

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.contrib.sessions.models import Session
from django.http import HttpRequest
from django.utils import timezone

from accounts.models import Role, User


@dataclass(frozen=True)
class Pass:
    tenant: str
    user_id: int
    session_key: str
    password_mark: str


def issue_pass(cookies: dict[str, str]) -> Pass | None:
    request = HttpRequest()
    key = cookies.get(settings.SESSION_COOKIE_NAME, "")
    if not key.isalnum():
        return None
    request.session = SessionStore(key)
    user = get_user(request)
    if not isinstance(user, User) or not user.has_role(*Role.values):
        return None
    return Pass(user.tenant_id, user.id, key, user.get_session_auth_hash())


def still_valid(passes: set[Pass]) -> set[Pass]:
    """In two queries, however many sockets are open."""
    sessions = Session.objects.filter(pk__in={each.session_key for each in passes})
    keys = set(sessions.filter(expire_date__gt=timezone.now()).values_list("pk", flat=True))
    users = User.objects.filter(id__in={each.user_id for each in passes})
    marks = {user.id: user.get_session_auth_hash() for user in users if user.has_role(*Role.values)}
    return {
        each for each in passes if each.session_key in keys and marks.get(each.user_id) == each.password_mark
    }
