"""What commands share. Import models inside a command, after `open_tenant`, so that --help needs no data."""

import click

from audit.errors import NotFound
from secondkey.startup import open_data

tenant_option = click.option("--tenant", default="default", metavar="NAME", help="The tenant to act in.")


def open_tenant(name: str) -> str:
    """Open the database, and check that the tenant exists."""
    open_data()
    from accounts.models import Tenant

    if not Tenant.objects.filter(name=name).exists():
        raise NotFound(f"There is no tenant named {name!r}. Add it with: secondkey tenant add {name}")
    return name
