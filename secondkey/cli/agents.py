from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from secondkey.cli.accounts import ACTOR, duration, expires_option, json_option, print_rows, replacement, tell
from secondkey.cli.common import tenant_option
from secondkey.startup import open_tenant

if TYPE_CHECKING:
    from accounts.models import Agent

role_option = click.option(
    "--role", "roles", multiple=True, metavar="ROLE", help="A role that rules can match."
)
acts_for_option = click.option(
    "--acts-for", multiple=True, metavar="GLOB", help="Principals it may name, such as 'customer-*'."
)


def open_agent(tenant: str, name: str) -> "Agent":
    open_tenant(tenant)
    from accounts.access import find_agent

    return find_agent(tenant, name)


@click.group()
def agent() -> None:
    """Applications that propose calls, and their keys."""


@agent.command()
@click.argument("name")
@role_option
@acts_for_option
@expires_option
@tenant_option
def add(
    name: str, roles: tuple[str, ...], acts_for: tuple[str, ...], lifetime: timedelta | None, tenant: str
) -> None:
    """Add an agent, and print its key. The key is shown only now."""
    open_tenant(tenant, create=True)
    from accounts.actions import add_agent

    _, key = add_agent(tenant, name, actor=ACTOR, roles=roles, acts_for=acts_for, lifetime=lifetime)
    click.echo(key)


@agent.command("list")
@json_option
@tenant_option
def list_(as_json: bool, tenant: str) -> None:
    """List the agents."""
    open_tenant(tenant)
    from accounts.models import Agent

    rows = [
        {
            "name": row.name,
            "roles": row.roles,
            "acts_for": row.acts_for,
            "keys": [key.hint for key in row.keys.all() if key.is_valid()],
        }
        for row in Agent.objects.filter(tenant_id=tenant).prefetch_related("keys").order_by("name")
    ]
    print_rows(rows, as_json=as_json, if_empty="There are no agents. Add one with: secondkey agent add NAME")


@agent.command()
@click.argument("name")
@role_option
@acts_for_option
@tenant_option
def change(name: str, roles: tuple[str, ...], acts_for: tuple[str, ...], tenant: str) -> None:
    """Replace an agent's roles, or whom it may act for. Give '' to empty a list."""
    if not (roles or acts_for):
        raise click.UsageError("Give --role or --acts-for.")
    row = open_agent(tenant, name)
    from accounts.actions import change_agent

    change_agent(row, actor=ACTOR, roles=replacement(roles), acts_for=replacement(acts_for))
    tell(f"Changed {row.name}.")


@agent.command()
@click.argument("name")
@json_option
@tenant_option
def keys(name: str, as_json: bool, tenant: str) -> None:
    """List an agent's keys by their first characters."""
    rows = [
        {
            "key": key.hint,
            "state": key.state,
            "created": key.created_at,
            "expires": key.expires_at,
            "issuer": key.issuer,
            "client": key.client_id,
        }
        for key in open_agent(tenant, name).keys.order_by("id")
    ]
    print_rows(rows, as_json=as_json, if_empty=f"{name} has no keys.")


@agent.command()
@click.argument("name")
@expires_option
@tenant_option
def key(name: str, lifetime: timedelta | None, tenant: str) -> None:
    """Print one more key for an agent. Its other keys go on working."""
    row = open_agent(tenant, name)
    from accounts.actions import issue_key

    click.echo(issue_key(row, actor=ACTOR, lifetime=lifetime))


@agent.command()
@click.argument("name")
@click.option(
    "--overlap", type=duration, default="24h", show_default=True, help="How long the old keys last."
)
@expires_option
@tenant_option
def rotate(name: str, overlap: timedelta, lifetime: timedelta | None, tenant: str) -> None:
    """Print a new key, and end the old ones after an overlap. For a leaked key, use revoke."""
    row = open_agent(tenant, name)
    from accounts.actions import rotate_keys

    click.echo(rotate_keys(row, actor=ACTOR, overlap=overlap, lifetime=lifetime))


@agent.command()
@click.argument("name")
@click.argument("hint", metavar="[KEY]", required=False)
@tenant_option
def revoke(name: str, hint: str | None, tenant: str) -> None:
    """Revoke one key, as `keys` lists it, or else all of them. Their waiting calls will not run."""
    row = open_agent(tenant, name)
    from accounts.access import find_key
    from accounts.actions import revoke_key

    for doomed in list(row.keys.filter(revoked_at=None)) if hint is None else [find_key(row, hint)]:
        revoke_key(doomed, actor=ACTOR)
        tell(f"Revoked {doomed.hint}.")


@agent.command()
@click.argument("name")
@click.option("--issuer", required=True, metavar="URL", help="The identity provider.")
@click.option("--client", "client_id", required=True, metavar="ID", help="The agent's client id there.")
@click.option("--audience", default="", metavar="AUD", help="By default SECONDKEY_URL, with or without /mcp.")
@click.option("--jwks-url", default="", metavar="URL", help="For a provider without OpenID discovery.")
@click.option(
    "--principal-claim",
    default="sub",
    show_default=True,
    metavar="CLAIM",
    help="Give '' if JWTs name no end user.",
)
@click.option(
    "--attribute", "attribute_claims", multiple=True, metavar="CLAIM", help="A claim that rules may read."
)
@click.option("--scope", "scopes", multiple=True, metavar="SCOPE", help="What MCP clients should ask for.")
@expires_option
@tenant_option
def trust(name: str, tenant: str, **terms: Any) -> None:
    """Let an agent present JWTs from an identity provider, which then vouches for the principal."""
    row = open_agent(tenant, name)
    from accounts.actions.trusts import trust_issuer

    trusted = trust_issuer(row, actor=ACTOR, **terms)
    tell(f"{row.name} may now present JWTs. To end that: secondkey agent revoke {row.name} {trusted.hint}")
