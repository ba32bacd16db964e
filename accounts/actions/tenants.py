from django.db import transaction

from accounts import events, names
from accounts.actions.common import changing, update
from accounts.models import Tenant
from audit.log import record
from secondkey_common.errors import Refusal


@transaction.atomic
def add_tenant(name: str, *, actor: str) -> Tenant:
    tenant, is_new = Tenant.objects.get_or_create(name=names.tenant_name(name))
    if not is_new:
        raise Refusal(f"There is already a tenant named {tenant.name!r}.")
    record(events.TENANT_ADDED, tenant.name, actor, events.TenantAdded(tenant=tenant.name))
    return tenant


def require_second_factor(name: str, is_required: bool, *, actor: str) -> None:
    """For voting. Votes that were already cast stand."""
    with changing(name):
        if changes := update(Tenant.objects.get(name=name), {"requires_second_factor": is_required}):
            record(events.TENANT_CHANGED, name, actor, events.TenantChanged(tenant=name, changes=changes))
