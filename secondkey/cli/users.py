import shlex
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click
from django.conf import settings

from secondkey.cli.accounts import (
    ACTOR,
    expires_option,
    json_option,
    print_rows,
    read_hidden,
    replacement,
    tell,
)
from secondkey.cli.common import tenant_option
from secondkey.startup import open_tenant

if TYPE_CHECKING:
    from accounts.models import User

Command = Callable[..., None]


def profile_options(*, needs_role: bool) -> Callable[[Command], Command]:
    options = [
        click.option(
            "--role",
            "roles",
            multiple=True,
            required=needs_role,
            metavar="ROLE",
            help="reviewer, auditor or admin.",
        ),
        click.option(
            "--group", "groups", multiple=True, metavar="GROUP", help="A group that holds can ask for."
        ),
        click.option(
            "--principal",
            "principal_ids",
            multiple=True,
            metavar="ID",
            help="An id under which agents act for this person, besides their name and email.",
        ),
        click.option(
            "--email", metavar="ADDRESS", help="Where their notices go. It is also a principal of theirs."
        ),
    ]

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def open_user(tenant: str, name: str) -> "User":
    open_tenant(tenant)
    from accounts.access import find_user

    return find_user(tenant, name)


@click.group()
def user() -> None:
    """People who sign in, and their tokens."""


@user.command()
@click.argument("name")
@profile_options(needs_role=True)
@click.option("--password-stdin", is_flag=True, help="Read the password from stdin.")
@tenant_option
def add(name: str, password_stdin: bool, tenant: str, **fields: Any) -> None:
    """Add a user. Without a password, they sign in with a link from `secondkey user link`."""
    open_tenant(tenant, create=True)
    from accounts.actions import add_user

    password = read_hidden("Password") if password_stdin else None
    row = add_user(tenant, name, actor=ACTOR, password=password, **fields)
    tell(f"Added {row.name}, who signs in as {row.username}.")
    if password is None:
        command = shlex.join(["secondkey", "user", "link", row.name, "--tenant", tenant])
        tell(f"They have no password yet. For a one-time link, run: {command}")


@user.command()
@click.argument("name")
@profile_options(needs_role=True)
@tenant_option
def invite(name: str, tenant: str, **fields: Any) -> None:
    """Print a link with which someone joins and chooses a password. It lasts 7 days."""
    open_tenant(tenant, create=True)
    from accounts import links

    click.echo(links.invite(tenant, name, actor=ACTOR, **fields))


@user.command("list")
@json_option
@tenant_option
def list_(as_json: bool, tenant: str) -> None:
    """List the users."""
    open_tenant(tenant)
    from accounts.models import User

    rows = [
        {
            "name": row.name,
            "email": row.email,
            "roles": row.roles,
            "groups": row.groups,
            "principals": row.principal_ids,
            "active": row.is_active,
            "signed_in": row.last_login,
        }
        for row in User.objects.filter(tenant_id=tenant).order_by("username")
    ]
    print_rows(
        rows,
        as_json=as_json,
        if_empty="There are no users. Add one with: secondkey user add NAME --role admin",
    )


@user.command()
@click.argument("name")
@profile_options(needs_role=False)
@tenant_option
def change(name: str, email: str | None, tenant: str, **lists: tuple[str, ...]) -> None:
    """Replace a user's roles, groups, principals or email. Give '' to empty one."""
    if email is None and not any(lists.values()):
        raise click.UsageError("Give --role, --group, --principal or --email.")
    row = open_user(tenant, name)
    from accounts.actions import change_user

    fields: dict[str, Any] = {field: replacement(given) for field, given in lists.items()}
    change_user(row, actor=ACTOR, email=email, **fields)
    tell(f"Changed {row.name}.")


@user.command()
@click.argument("name")
@tenant_option
def deactivate(name: str, tenant: str) -> None:
    """End a user's access. Their votes on calls that have not started stop counting."""
    row = open_user(tenant, name)
    from accounts.actions import change_user

    change_user(row, actor=ACTOR, is_active=False)
    tell(f"Deactivated {row.name}.")


@user.command()
@click.argument("name")
@tenant_option
def activate(name: str, tenant: str) -> None:
    """Let a deactivated user sign in again. Their old sessions and tokens stay ended."""
    row = open_user(tenant, name)
    from accounts.actions import change_user

    change_user(row, actor=ACTOR, is_active=True)
    tell(f"Activated {row.name}.")


@user.command()
@click.argument("name")
@tenant_option
def password(name: str, tenant: str) -> None:
    """Set a user's password from stdin, and end their sessions."""
    row = open_user(tenant, name)
    from accounts.actions import set_password

    set_password(row, read_hidden("Password"), actor=ACTOR)
    tell(f"Set the password of {row.name}.")


@user.command()
@click.argument("name")
@tenant_option
def link(name: str, tenant: str) -> None:
    """Print a link that signs a user in, once, within an hour."""
    row = open_user(tenant, name)
    from accounts.links import sign_in_link

    click.echo(sign_in_link(row, actor=ACTOR))


@user.command("reset-factors")
@click.argument("name")
@tenant_option
def reset_factors(name: str, tenant: str) -> None:
    """Remove a user's authenticator app, passkeys and recovery codes."""
    row = open_user(tenant, name)
    from accounts.actions import remove_second_factors

    remove_second_factors(row, actor=ACTOR)
    tell(f"{row.name} now has no second factor.")


@user.command()
@click.argument("name")
@click.argument("subject")
@tenant_option
def sso(name: str, subject: str, tenant: str) -> None:
    """Move a user to single sign-on, as the provider's SUBJECT. It removes their password and factors."""
    row = open_user(tenant, name)
    from accounts.actions.provided import hand_to_provider

    if settings.SINGLE_SIGN_ON is None:
        raise click.ClickException("Single sign-on is not set up: SECONDKEY_OIDC_ISSUER is not set.")
    hand_to_provider(row, settings.SINGLE_SIGN_ON, subject, actor=ACTOR)
    tell(f"{row.name} now signs in through the provider.")


@user.command("sign-out")
@click.argument("name")
@tenant_option
def sign_out(name: str, tenant: str) -> None:
    """End all of a user's browser sessions."""
    row = open_user(tenant, name)
    from accounts.actions import end_sessions

    end_sessions(row, actor=ACTOR)
    tell(f"Signed {row.name} out everywhere.")


@user.command()
@click.argument("name")
@click.option("--can-vote", is_flag=True, help="Let it approve and reject. Otherwise it only reads.")
@expires_option
@tenant_option
def token(name: str, can_vote: bool, lifetime: timedelta | None, tenant: str) -> None:
    """Print a token for the reviewers' and auditors' API. It is shown only now."""
    row = open_user(tenant, name)
    from accounts.actions import issue_token

    click.echo(issue_token(row, actor=ACTOR, can_vote=can_vote, lifetime=lifetime))


@user.command()
@click.argument("name")
@json_option
@tenant_option
def tokens(name: str, as_json: bool, tenant: str) -> None:
    """List a user's tokens by their first characters."""
    rows = [
        {
            "token": row.hint,
            "state": row.state,
            "can_vote": row.can_vote,
            "created": row.created_at,
            "expires": row.expires_at,
        }
        for row in open_user(tenant, name).tokens.order_by("id")
    ]
    print_rows(rows, as_json=as_json, if_empty=f"{name} has no tokens.")


@user.command()
@click.argument("name")
@click.argument("hint", metavar="[TOKEN]", required=False)
@tenant_option
def revoke(name: str, hint: str | None, tenant: str) -> None:
    """Revoke one token, as `tokens` lists it, or else all of them."""
    row = open_user(tenant, name)
    from accounts.access import find_token
    from accounts.actions import revoke_token

    for doomed in list(row.tokens.filter(revoked_at=None)) if hint is None else [find_token(row, hint)]:
        revoke_token(doomed, actor=ACTOR)
        tell(f"Revoked {doomed.hint}.")
