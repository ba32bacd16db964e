"""A socket's right to stay open. It ends with the session, the password or the role that gave it."""

from dataclasses import dataclass

from django.conf import settings
from django.contrib.auth import get_user
from django.http import HttpRequest

from accounts.models import Role, User
from accounts.signin.store import SessionStore, row_key, unexpired


@dataclass(frozen=True)
class Pass:
    tenant: str
    user_id: int
    row_key: str
    password_mark: str


def issue_pass(cookies: dict[str, str]) -> Pass | None:
    request = HttpRequest()
    key = cookies.get(settings.SESSION_COOKIE_NAME, "")
    request.session = SessionStore(key)
    user = get_user(request)
    if not isinstance(user, User) or not user.has_role(*Role.values):
        return None
    return Pass(user.tenant_id, user.id, row_key(key), user.get_session_auth_hash())


def still_valid(passes: set[Pass]) -> set[Pass]:
    """In two queries, however many sockets are open."""
    sessions = unexpired().filter(pk__in={each.row_key for each in passes})
    keys = set(sessions.values_list("pk", flat=True))
    users = User.objects.filter(id__in={each.user_id for each in passes})
    marks = {user.id: user.get_session_auth_hash() for user in users if user.has_role(*Role.values)}
    return {each for each in passes if each.row_key in keys and marks.get(each.user_id) == each.password_mark}
