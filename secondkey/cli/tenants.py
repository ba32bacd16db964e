import click

from secondkey.cli.accounts import ACTOR, json_option, print_rows, tell
from secondkey.startup import open_data, open_tenant

# Every command takes --tenant, so that a script can pass it to all. These take it and ignore it.
ignored_tenant_option = click.option("--tenant", hidden=True, expose_value=False)


@click.group()
def tenant() -> None:
    """Isolated organisations. `default` always exists."""


@tenant.command()
@click.argument("name")
@ignored_tenant_option
def add(name: str) -> None:
    """Add a tenant."""
    open_data(create=True)
    from accounts.actions import add_tenant

    name = add_tenant(name, actor=ACTOR).name
    tell(f"Added the tenant {name}. Give it an admin: secondkey user add NAME --role admin --tenant {name}")


@tenant.command()
@click.argument("name")
@click.option(
    "--second-factor",
    type=click.Choice(["required", "optional"]),
    required=True,
    help="Whether voting needs a second factor.",
)
@ignored_tenant_option
def change(name: str, second_factor: str) -> None:
    """Change what a tenant asks of its reviewers."""
    open_tenant(name)
    from accounts.actions import require_second_factor

    require_second_factor(name, second_factor == "required", actor=ACTOR)
    tell(f"In {name}, a second factor is now {second_factor} for voting.")


@tenant.command("list")
@json_option
@ignored_tenant_option
def list_(as_json: bool) -> None:
    """List the tenants."""
    open_data()
    from accounts.models import Tenant

    rows = [
        {
            "name": row.name,
            "users": row.user_set.count(),
            "agents": row.agent_set.count(),
            "second_factor": "required" if row.requires_second_factor else "optional",
            "created": row.created_at,
        }
        for row in Tenant.objects.order_by("name")
    ]
    print_rows(rows, as_json=as_json, if_empty="There are no tenants.")
