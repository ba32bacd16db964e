import click

from secondkey.cli.accounts import ACTOR, json_option, print_rows, tell
from secondkey.cli.catalog import printable
from secondkey.cli.common import tenant_option
from secondkey.startup import open_tenant


@click.group()
def connection() -> None:
    """The accounts that are connected to OAuth credentials."""


@connection.command("list")
@click.option("--principal", help="Only this principal's.")
@json_option
@tenant_option
def list_(principal: str | None, as_json: bool, tenant: str) -> None:
    """List the connections. No command shows a token."""
    open_tenant(tenant)
    from dispatch.catalog.in_force import current_catalog
    from dispatch.oauth.connections import connections_of, state_of

    config, found, shown = (
        current_catalog(tenant).config,
        connections_of(tenant),
        str if as_json else printable,
    )
    rows = [
        {
            "id": each.id,
            "credential": each.credential,
            "principal": shown(each.principal_id) or None,
            "account": shown(each.account["name"]) or None,
            "state": state_of(each, config),
            "connected": each.created_at,
        }
        for each in (found.filter(principal_id=principal) if principal else found)
    ]
    print_rows(rows, as_json=as_json, if_empty="There are no connections.")


@connection.command()
@click.argument("credential")
@click.option("--principal", default="", help="Whose account it is. Leave it out for a shared credential.")
@tenant_option
def link(credential: str, principal: str, tenant: str) -> None:
    """Print a link that connects an account."""
    open_tenant(tenant)
    from dispatch.catalog.in_force import current_catalog
    from dispatch.oauth.links import issue

    click.echo(
        issue(tenant, credential, current_catalog(tenant).config.credentials.get(credential), principal)
    )
    tell(f"It works once, for 15 minutes, and only for {principal or 'an admin'}, who must sign in.")


@connection.command()
@click.argument("connection_id", metavar="ID")
@tenant_option
def revoke(connection_id: str, tenant: str) -> None:
    """Delete a connection's tokens, and ask its provider to revoke them."""
    open_tenant(tenant)
    from dispatch.oauth import connections

    found = connections.find_connection(tenant, connection_id)
    is_confirmed = connections.revoke(found, actor=ACTOR)
    where = "and at the provider" if is_confirmed else "but the provider did not confirm it"
    tell(f"Revoked it here, {where}.")
