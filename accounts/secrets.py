"""Reading stored secrets. Only what sends them out does; no page or command shows one."""

from accounts.models import Secret
from audit import plain


def read_secret(tenant: str, name: str) -> str | None:
    if "\0" in name:  # PostgreSQL would raise
        return None
    secret = plain.select_one(Secret, "tenant_id = %s AND name = %s", tenant, name)
    return None if secret is None else str(secret.value)
