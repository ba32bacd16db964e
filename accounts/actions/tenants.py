from django.db import transaction

from accounts import names
from accounts.models import Tenant
from audit.errors import Refusal
from audit.events import Kind
from audit.log import record


@transaction.atomic
def add_tenant(name: str, *, actor: str) -> Tenant:
    tenant, is_new = Tenant.objects.get_or_create(name=names.tenant_name(name))
    if not is_new:
        raise Refusal(f"There is already a tenant named {tenant.name!r}.")
    record(Kind.TENANT_ADDED, tenant.name, actor, {"tenant": tenant.name})
    return tenant
