"""`secondkey backup` and `secondkey restore`. Both cover every tenant."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
from django.db import DatabaseError

from audit.errors import Refusal
from secondkey import environment, keyfile
from secondkey.cli.accounts import ACTOR, read_hidden, tell
from secondkey.startup import set_up_django

if TYPE_CHECKING:
    from secondkey.backup.saving import Contents

_every_tenant = click.option(
    "--tenant", expose_value=False, metavar="NAME", help="Ignored: it covers them all."
)

SINCE = """\
Whatever happened after the backup is forgotten. Before you start the gateway:
  - revoke again any key, token or user that was revoked since, and repeat any rotation, freeze or erasure;
  - an agent that retries a request first made since then makes a new call, idempotency key or not.
    To keep its write from running twice, run: secondkey freeze --writes"""


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--passphrase",
    "--passphrase-stdin",
    "encrypted",
    is_flag=True,
    help="Encrypt it. The passphrase comes from a prompt, or from stdin if that is not a terminal.",
)
@_every_tenant
def backup(file: Path, encrypted: bool) -> None:
    """Write the database and the keys to one private file. Safe while the gateway runs."""
    passphrase = _new_passphrase() if encrypted else None
    set_up_django()
    from secondkey.backup.saving import record_backup, save

    contents = save(file, passphrase)
    tell(f"Wrote {file}: {_describe(contents)}.")
    if not encrypted:
        tell("It holds the keys, so whoever can read it can read every secret. --passphrase encrypts it.")
    try:
        record_backup(contents, encrypted=encrypted, actor=ACTOR)
    except DatabaseError as error:  # a database that can no longer be written is the one most worth saving
        tell(f"The backup is complete, but the audit log could not record it: {error}")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Discard what the database holds.")
@click.option("--check", "only_check", is_flag=True, help="Read the whole file, and change nothing.")
@_every_tenant
def restore(file: Path, replace: bool, only_check: bool) -> None:
    """Fill the database and keys.json from a backup, whichever database it was made from.

    Stop the gateway first. A passphrase comes from a prompt, or from stdin if that is not a terminal.
    """
    from secondkey.backup.archive import Archive

    with file.open("rb") as opened:
        archive = Archive(opened)
        passphrase = _passphrase() if archive.is_encrypted else None
        had_keys = (environment.data_folder() / keyfile.NAME).exists()
        set_up_django()
        from secondkey.backup import restoring

        found = restoring.Backup(archive.records(passphrase))
        if only_check:
            restoring.check(found)
            return tell(f"{file} is whole: {_describe(found.contents)}.")
        restored = restoring.restore(found, replace=replace, had_keys=had_keys, actor=ACTOR)

    tell(f"Restored {_describe(found.contents)}.")
    for path in restored.set_aside:
        tell(f"What it replaced is kept in {path}")
    if count := restored.doubts["unknown"]:
        tell(f"Writes that may have run since, now `unknown` for a reviewer to settle: {count:,}")
    if count := restored.doubts["held_again"]:
        tell(f"Writes waiting for approval again, with a warning and no votes: {count:,}")
    tell(SINCE)
    if findings := restoring.audit_findings():
        raise Refusal("\n  ".join(["The restore is complete, but the audit log does not verify:", *findings]))
    return tell("The audit log verifies.")


def _passphrase() -> str:
    if passphrase := read_hidden("Passphrase"):
        return passphrase
    raise Refusal("A passphrase is needed. Type it at the prompt, or give it on stdin.")


def _new_passphrase() -> str:
    passphrase = _passphrase()
    if sys.stdin.isatty() and read_hidden("Passphrase again") != passphrase:
        raise Refusal("The two passphrases differ.")
    return passphrase


def _describe(contents: "Contents") -> str:
    calls, events = (contents.counts.get(table, 0) for table in ("dispatch_call", "audit_event"))
    return f"{calls:,} calls and {events:,} events, as of {contents.made_at} (release {contents.release})"
