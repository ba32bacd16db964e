"""The forms only read what was typed. The actions check it, as they do for the command line."""

from datetime import timedelta
from typing import Any

from django import forms

from accounts.models import Role

_PLAIN = {"autocomplete": "off", "autocapitalize": "none", "spellcheck": "false"}


class Name(forms.CharField):
    def __init__(self, **options: Any) -> None:
        super().__init__(widget=forms.TextInput(_PLAIN), **options)


class Items(forms.Field):
    """A list of names, with commas between them."""

    separator = ", "

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"required": False, "widget": forms.TextInput(_PLAIN), **options})

    def prepare_value(self, value: Any) -> Any:
        return self.separator.join(value) if isinstance(value, list) else value

    def to_python(self, value: str | None) -> list[str]:
        return [item.strip() for item in (value or "").split(self.separator[0]) if item.strip()]


class Lines(Items):
    """A list of principals, which may hold commas."""

    separator = "\n"

    def __init__(self, **options: Any) -> None:
        super().__init__(widget=forms.Textarea({**_PLAIN, "rows": 2}), **options)


class LifetimeForm(forms.Form):
    lifetime = forms.TypedChoiceField(
        label="The key lasts",
        required=False,
        choices=[
            ("", "Until it is revoked"),
            (7, "7 days"),
            (30, "30 days"),
            (90, "90 days"),
            (365, "A year"),
        ],
        coerce=lambda days: timedelta(days=int(days)),
        empty_value=None,
    )


class AgentForm(forms.Form):
    roles = Items(help_text="Rules match on these. Put commas between them.")
    acts_for = Lines(
        label="May act for",
        help_text="Principals or patterns, such as customer-*, one a line. With none, it can name nobody.",
    )


class NewAgentForm(LifetimeForm, AgentForm):
    name = Name()
    field_order = ["name", "roles", "acts_for"]


class UserForm(forms.Form):
    roles = forms.MultipleChoiceField(
        choices=Role.choices,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one role."},
        help_text="Reviewers vote. Auditors read the log. Admins see and manage everything, but do not vote.",
    )
    groups = Items(help_text="A hold can ask for a group, such as finance. Put commas between them.")
    email = forms.EmailField(required=False, widget=forms.EmailInput(_PLAIN))
    principal_ids = Lines(
        label="Other principal ids",
        help_text="One a line. Nobody approves a call made for their own name, email or one of these.",
    )


class InvitationForm(UserForm):
    name = Name(help_text="They sign in with it.")
    field_order = ["name"]


class GroupForm(forms.Form):
    name = Name()
    members = forms.MultipleChoiceField(widget=forms.CheckboxSelectMultiple, required=False)

    def __init__(self, *args: Any, users: list[str], **options: Any) -> None:
        super().__init__(*args, **options)
        self.fields["members"].choices = [(name, name) for name in users]  # type: ignore[attr-defined]


class SecretInput(forms.Textarea):
    def format_value(self, value: Any) -> None:
        """Never sent back to the browser, even with an error."""


class SecretForm(forms.Form):
    name = Name(help_text="An existing name replaces that secret.")
    value = forms.CharField(widget=SecretInput({**_PLAIN, "rows": 3}), help_text="It is never shown again.")

    def clean_value(self) -> str:
        return str(self.cleaned_data["value"]).replace("\r\n", "\n")  # browsers send every line break so
