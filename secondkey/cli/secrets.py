import click

from secondkey.cli.accounts import ACTOR, json_option, print_rows, read_hidden, tell
from secondkey.cli.common import open_tenant, tenant_option


@click.group()
def secret() -> None:
    """Encrypted values that secondkey.yaml refers to by name."""


@secret.command("set")
@click.argument("name")
@tenant_option
def set_(name: str, tenant: str) -> None:
    """Store or replace a secret. The value is read from stdin."""
    open_tenant(tenant)
    from accounts.actions import set_secret

    set_secret(tenant, name, read_hidden("Value"), actor=ACTOR)
    tell(f"Stored the secret {name}.")


@secret.command("list")
@json_option
@tenant_option
def list_(as_json: bool, tenant: str) -> None:
    """List the secrets' names. No command shows a value."""
    open_tenant(tenant)
    from accounts.models import Secret

    secrets = Secret.objects.filter(tenant_id=tenant).order_by("name").values_list("name", "updated_at")
    rows = [{"name": name, "updated": at} for name, at in secrets]
    print_rows(
        rows, as_json=as_json, if_empty="There are no secrets. Add one with: secondkey secret set NAME"
    )


@secret.command()
@click.argument("name")
@tenant_option
def remove(name: str, tenant: str) -> None:
    """Remove a secret. Whatever still names it will fail."""
    open_tenant(tenant)
    from accounts.actions import remove_secret

    remove_secret(tenant, name, actor=ACTOR)
    tell(f"Removed the secret {name}.")
