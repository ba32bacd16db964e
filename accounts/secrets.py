"""Reading stored secrets. Only what sends them out does; no page or command shows one."""

from accounts.models import Secret


def read_secret(tenant: str, name: str) -> str | None:
    value: str | None = (
        Secret.objects.filter(tenant_id=tenant, name=name).values_list("value", flat=True).first()
    )
    return value
