"""`secondkey keys`: the instance's own keys. Agents' keys are under `secondkey agent`."""

import click

from secondkey.cli.accounts import ACTOR, json_option, print_rows, tell
from secondkey.cli.common import tenant_option
from secondkey.startup import open_tenant
from secondkey_common.errors import Refusal

AFTERWARDS = {
    "encryption": "The old key is gone from keys.json. Earlier backups still hold it, so make a new one.",
    "signing": "Earlier checkpoints and receipts stay valid. Give auditors: secondkey audit key --all",
    "session": "Everyone has been signed out.",
}


@click.group()
def keys() -> None:
    """The keys in keys.json, which all tenants share."""


@keys.command("list")
@json_option
@tenant_option
def list_(as_json: bool, tenant: str) -> None:
    """List the keys by fingerprint. No command shows a key."""
    open_tenant(tenant)
    from secondkey import keyfile
    from secondkey.operations.keys.matching import key_file

    held = keyfile.load(key_file())
    rows = [
        {
            "purpose": purpose,
            "fingerprint": each,
            "in_use": each == prints[0],
            "rotating": purpose in held.incoming,
        }
        for purpose, prints in held.fingerprints().items()
        for each in prints
    ]
    print_rows(rows, as_json=as_json, if_empty="")


@keys.command()
@click.argument("purpose", type=click.Choice([*AFTERWARDS, "hashing"]), metavar="|".join(AFTERWARDS))
@click.option(
    "--wait",
    default=120,
    show_default=True,
    type=click.IntRange(0),
    metavar="SECONDS",
    help="How long running processes get to read each change to keys.json.",
)
@tenant_option
def rotate(purpose: str, wait: int, tenant: str) -> None:
    """Replace a key while the gateway runs. If it is cut short, run it again."""
    if purpose == "hashing":
        raise Refusal(
            "The hashing key cannot be rotated. Append-only events carry its tags, and idempotency keys "
            "are stored only as its hashes, so with another key a retried write would run twice."
        )
    open_tenant(tenant)
    from secondkey.operations.keys.rotation import Rotation

    new = Rotation(purpose, ACTOR, wait, tell).run()
    tell(f"The {purpose} key is now {new}. {AFTERWARDS[purpose]}")
