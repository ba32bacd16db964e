"""Reading a page's request, once `role_required` has let it in."""

from django.http import HttpRequest, QueryDict
from django.utils.http import url_has_allowed_host_and_scheme

from accounts.signin.views import user_of
from dispatch.values.strict import sanitize


def tenant_of(request: HttpRequest) -> str:
    return user_of(request).tenant_id


def came_from(request: HttpRequest, otherwise: str = "/") -> str:
    referrer = request.headers.get("Referer", "")
    return referrer if url_has_allowed_host_and_scheme(referrer, request.get_host()) else otherwise


def text_in(query: QueryDict, name: str) -> str:
    """A filter or a cursor, made fit to put in a query."""
    return str(sanitize(query.get(name, "").strip()[:200]))
