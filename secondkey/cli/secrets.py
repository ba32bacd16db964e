import re
from pathlib import Path

import click

from secondkey.cli.accounts import ACTOR, json_option, print_rows, read_hidden, tell
from secondkey.cli.common import tenant_option
from secondkey.startup import open_tenant
from secondkey_common.errors import Refusal


@click.group()
def secret() -> None:
    """Encrypted values that secondkey.yaml refers to by name."""


@secret.command("set")
@click.argument("name")
@click.option(
    "--from-file",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Read it from here at each use.",
)
@click.option(
    "--from-env", metavar="VARIABLE", help="Read it from the environment of each server and worker."
)
@tenant_option
def set_(name: str, from_file: Path | None, from_env: str | None, tenant: str) -> None:
    """Store or replace a secret. The value is read from stdin, unless an option says where it is."""
    if from_file and from_env is not None:
        raise Refusal("Give either --from-file or --from-env.")
    if from_env is not None and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", from_env):
        raise Refusal("--from-env takes the name of a variable, with no $ before it.")
    open_tenant(tenant, create=True)
    from accounts.actions import set_secret
    from accounts.secrets import source_of, value_of

    if not (from_file or from_env):
        set_secret(tenant, name, read_hidden("Value"), actor=ACTOR)
        return tell(f"Stored the secret {name}.")
    # Links are not followed: Kubernetes moves them to replace a value.
    source = {"file": str(from_file.absolute())} if from_file else {"env": from_env or ""}
    set_secret(tenant, name, source, actor=ACTOR)
    doubt = "" if value_of(source) else " It has no usable value here. Every server and worker needs one."
    return tell(f"The secret {name} is read from the {source_of(source)}.{doubt}")


@secret.command("list")
@json_option
@tenant_option
def list_(as_json: bool, tenant: str) -> None:
    """List the secrets' names. No command shows a value."""
    open_tenant(tenant)
    from accounts.models import Secret
    from accounts.secrets import source_of

    secrets = Secret.objects.filter(tenant_id=tenant).order_by("name")
    rows = [
        {"name": each.name, "updated": each.updated_at, "source": source_of(each.value) or "stored"}
        for each in secrets
    ]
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
