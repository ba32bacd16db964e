"""Who may see a page. It reads the signed-in user by shape, so every layer can use it."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Protocol, cast

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponseBase

from secondkey_common.errors import Forbidden

View = Callable[..., HttpResponseBase]


class Viewer(Protocol):
    tenant_id: str
    name: str

    def has_role(self, *roles: str) -> bool: ...


def viewer_of(request: HttpRequest) -> Viewer:
    return cast(Viewer, request.user)


def require_role(viewer: Viewer, *roles: str) -> None:
    if not viewer.has_role(*roles):
        raise Forbidden(f"This needs the {' or '.join(roles)} role.")


def role_required(*roles: str) -> Callable[[View], View]:
    """Send strangers to sign in, and refuse users who have none of these roles."""

    def guard(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return redirect_to_login(request.get_full_path())
            require_role(viewer_of(request), *roles)
            return view(request, *args, **kwargs)

        guarded.roles = roles  # type: ignore[attr-defined]  # a test checks that every page has them
        return guarded

    return guard
