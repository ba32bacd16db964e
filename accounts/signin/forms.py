from typing import Any

from allauth.account.forms import LoginForm
from django import forms
from django.contrib.auth.password_validation import validate_password
from django.http import HttpRequest, HttpResponse

from accounts.access import username_meant
from accounts.sessions import start_clock


class SignInForm(LoginForm):  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["login"].label = "Name"
        self.fields["login"].widget.attrs.update(autofocus=True, autocapitalize="none", spellcheck="false")
        for field in self.fields.values():
            del field.widget.attrs["placeholder"]

    def clean_login(self) -> str:
        # Resolved here, so that every spelling of a name shares one rate limit.
        return username_meant(self.cleaned_data["login"])

    def login(self, request: HttpRequest, redirect_url: str | None = None) -> HttpResponse:
        response: HttpResponse = super().login(request, redirect_url)
        start_clock(request)  # allauth has just set an expiry that slides
        return response


class NewPasswordForm(forms.Form):
    password = forms.CharField(
        label="New password",
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="At least 8 characters, and not a common one.",
    )
    again = forms.CharField(
        label="The same again", strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

    def clean_again(self) -> str:
        again: str = self.cleaned_data["again"]
        if again != self.cleaned_data.get("password", again):
            raise forms.ValidationError("The two passwords differ.")
        return again


class FirstAdminForm(NewPasswordForm):
    name = forms.CharField(
        label="Your name",
        widget=forms.TextInput({"autocomplete": "username", "autofocus": True}),
        help_text="You sign in with it, and it stands beside your votes.",
    )
    field_order = ["name"]
