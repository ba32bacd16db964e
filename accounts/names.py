"""What names and lists may hold. Each function returns the value as it is stored, or refuses it."""

import re
import unicodedata
from collections.abc import Iterable

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from accounts.models import DEFAULT_TENANT, Role
from secondkey_common.errors import Refusal


def _matching(text: str, pattern: str, what: str, rule: str) -> str:
    text = unicodedata.normalize("NFC", text.strip())
    if not (re.fullmatch(pattern, text) and text.isprintable()):
        raise Refusal(f"{text[:200]!r} cannot be {what}. Use {rule}.")
    return text


def tenant_name(text: str) -> str:
    return _matching(
        text, r"[a-z0-9][a-z0-9_-]{0,62}", "a tenant's name", "up to 63 lower-case letters, digits, - and _"
    )


def user_name(text: str) -> str:
    return _matching(
        text, r"\w[\w .@+'-]{0,149}", "a user's name", "up to 150 letters, digits, spaces and . @ + ' - _"
    )


def agent_name(text: str) -> str:
    return _matching(text, r"\w[\w.@:-]{0,149}", "an agent's name", "up to 150 letters, digits and . @ : - _")


def secret_name(text: str) -> str:
    return _matching(
        text, r"(?a)\w[\w.-]{0,149}", "a secret's name", "up to 150 ASCII letters, digits and . - _"
    )


def client_id(text: str) -> str:
    return _matching(text, r".{1,200}", "a client's id", "1 to 200 visible characters")


def scopes(texts: Iterable[str]) -> list[str]:
    words = (word for text in texts for word in text.split())
    rule = "up to 500 ASCII characters, with no quotation mark or backslash"
    return sorted({_matching(word, r"[!#-\[\]-~]{1,500}", "a scope", rule) for word in words})


def labels(texts: Iterable[str], what: str) -> list[str]:
    """Groups, or an agent's roles."""
    rule = "up to 150 letters, digits, spaces and . @ : / & - _"
    return sorted({_matching(text, r"\w[\w .@:/&-]{0,149}", what, rule) for text in texts})


def principals(texts: Iterable[str]) -> list[str]:
    """Principals' ids, or patterns for them."""
    return sorted(
        {_matching(text, r".{1,200}", "a principal", "1 to 200 visible characters") for text in texts}
    )


def user_roles(texts: Iterable[str]) -> list[str]:
    wanted = set(texts)
    if unknown := sorted(wanted - set(Role.values)):
        raise Refusal(f"{unknown[0]!r} is not a role. The roles are {', '.join(Role.values)}.")
    return [role for role in Role.values if role in wanted]


def email_address(text: str) -> str:
    if not (text := text.strip()):
        return ""
    try:
        validate_email(text)
    except ValidationError:
        raise Refusal(f"{text[:200]!r} is not an email address.") from None
    return _matching(text, r".{1,254}", "an email address", "up to 254 visible characters")


def username(tenant: str, name: str) -> str:
    return name.lower() if tenant == DEFAULT_TENANT else f"{tenant}/{name.lower()}"
