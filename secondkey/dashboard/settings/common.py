"""What the settings pages share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from secondkey_common.errors import Refusal

TABS = ("agents", "keys", "users", "invitations", "groups", "secrets", "connections", "notifications")
_SHOWN_ONCE = "shown_once"
F = TypeVar("F", bound=forms.Form)


def show(request: HttpRequest, tab: str, template: str, **context: Any) -> HttpResponse:
    return render(request, f"settings/{template}.html", {"tabs": TABS, "tab": tab, **context})


def show_once(request: HttpRequest, path: str, credential: str) -> HttpResponse:
    """After a redirect, so that reloading the page does not make another."""
    request.session[_SHOWN_ONCE] = [path, credential]
    return redirect(path)


def shown_once(request: HttpRequest) -> str | None:
    if request.method == "GET" and request.session.get(_SHOWN_ONCE, [""])[0] == request.path:
        return str(request.session.pop(_SHOWN_ONCE)[1])
    return None


def done(request: HttpRequest, path: str, message: str) -> HttpResponse:
    messages.success(request, message)
    return redirect(path)


def bound(request: HttpRequest, form_class: Callable[..., F], **options: Any) -> F:
    return form_class(request.POST if request.method == "POST" else None, **options)


@contextmanager
def errors_on(form: forms.Form) -> Iterator[None]:
    """Show a refusal on the form, which keeps what was typed."""
    try:
        yield
    except Refusal as refusal:
        form.add_error(None, str(refusal))
