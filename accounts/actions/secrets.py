from django.utils import timezone

from accounts import events, names
from accounts.actions.common import changing
from accounts.models import Secret
from accounts.secrets import MAX_SECRET_LENGTH, Stored, source_of
from audit.log import record
from secondkey_common.errors import NotFound, Refusal, TooLarge


def set_secret(tenant: str, name: str, value: Stored, *, actor: str) -> None:
    """Only the command line may give a file or a variable: an admin's page must not read the host."""
    name = names.secret_name(name)
    if isinstance(value, str):
        _check(value)
    with changing(tenant):
        _, is_new = Secret.objects.update_or_create(
            tenant_id=tenant, name=name, defaults={"value": value, "updated_at": timezone.now()}
        )
        payload = events.SecretSet(name=name, replaced=not is_new)
        if source := source_of(value):
            payload["source"] = source
        record(events.SECRET_SET, tenant, actor, payload)


def remove_secret(tenant: str, name: str, *, actor: str) -> None:
    name = names.secret_name(name)
    with changing(tenant):
        removed, _ = Secret.objects.filter(tenant_id=tenant, name=name).delete()
        if not removed:
            raise NotFound(f"There is no secret named {name!r}.")
        record(events.SECRET_REMOVED, tenant, actor, events.SecretRemoved(name=name))


def _check(value: str) -> None:
    if not value.strip():
        raise Refusal("A secret cannot be empty.")
    if "\0" in value:
        raise Refusal("A secret must be text, and this holds a NUL. Encode binary data, as base64 for one.")
    if len(value) > MAX_SECRET_LENGTH:
        raise TooLarge("A secret can be at most 64 KB.")
