from django.utils import timezone

from accounts import names
from accounts.actions.common import changing
from accounts.models import Secret
from audit.errors import NotFound, Refusal, TooLarge
from audit.events import Kind
from audit.log import record

MAX_SECRET_LENGTH = 64 * 1024


def set_secret(tenant: str, name: str, value: str, *, actor: str) -> None:
    name = names.secret_name(name)
    if not value.strip():
        raise Refusal("A secret cannot be empty.")
    if "\0" in value:
        raise Refusal("A secret must be text, and this holds a NUL. Encode binary data, as base64 for one.")
    if len(value) > MAX_SECRET_LENGTH:
        raise TooLarge("A secret can be at most 64 KB.")
    with changing(tenant):
        _, is_new = Secret.objects.update_or_create(
            tenant_id=tenant, name=name, defaults={"value": value, "updated_at": timezone.now()}
        )
        record(Kind.SECRET_SET, tenant, actor, {"name": name, "replaced": not is_new})


def remove_secret(tenant: str, name: str, *, actor: str) -> None:
    name = names.secret_name(name)
    with changing(tenant):
        removed, _ = Secret.objects.filter(tenant_id=tenant, name=name).delete()
        if not removed:
            raise NotFound(f"There is no secret named {name!r}.")
        record(Kind.SECRET_REMOVED, tenant, actor, {"name": name})
