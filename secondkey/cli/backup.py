"""`secondkey backup` and `secondkey restore`. Both cover every tenant."""

import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click
from django.db import DatabaseError

from secondkey import instance
from secondkey.cli.accounts import ACTOR, read_hidden, tell
from secondkey.cli.catalog import printable
from secondkey.startup import set_up_django
from secondkey_common.errors import Refusal

if TYPE_CHECKING:
    from secondkey.operations.backup.restoring import Restored
    from secondkey.operations.backup.saving import Contents

_every_tenant = click.option(
    "--tenant", expose_value=False, metavar="NAME", help="Ignored: it covers them all."
)

NOTHING_KNOWN = """\
Whatever happened after the backup is forgotten:
  - revoke again any key, token or user that was revoked since, and repeat any rotation, freeze or erasure;
  - an agent that retries a write first made since then runs it again, idempotency key or not."""
GAPS = """\
That database did not see all that followed this backup: it is an older copy, or was itself restored.
What it could not know is not carried over:
  - revoke or erase again whatever should have gone while it lacked that key, user or call;
  - check that any other revocation, freeze or erasure since the backup still holds."""


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--passphrase",
    "--passphrase-stdin",
    "takes_passphrase",
    is_flag=True,
    help="Encrypt it, as is the default at a terminal. Elsewhere, read the passphrase from stdin.",
)
@click.option("--unencrypted", is_flag=True, help="Let whoever can read the file read every secret.")
@_every_tenant
def backup(file: Path, takes_passphrase: bool, unencrypted: bool) -> None:
    """Write the database and the keys to one encrypted file. Safe while the gateway runs."""
    if takes_passphrase and unencrypted:
        raise click.UsageError("Give --passphrase or --unencrypted, not both.")
    set_up_django()
    instance.require()
    # Stdin is read only when asked for: it may be the rest of a script, which nobody would know to type.
    if not (takes_passphrase or unencrypted or sys.stdin.isatty()):
        raise Refusal(
            "No backup was made. It would hold the keys, so give --passphrase, with the passphrase on stdin. "
            "If something else encrypts the file, give --unencrypted."
        )
    passphrase = None if unencrypted else _new_passphrase()
    from secondkey.operations.backup.saving import record_backup, save
    from secondkey.operations.conversion import is_upgraded

    contents = save(file, passphrase)
    tell(f"Wrote {file}{', unencrypted' * unencrypted}: {_describe(contents)}.")
    if not is_upgraded():
        return tell("The audit log does not record this backup, because the database has yet to be upgraded.")
    try:
        record_backup(contents, encrypted=not unencrypted, actor=ACTOR)
    except DatabaseError as error:  # a database that can no longer be written is the one most worth saving
        tell(f"The backup is complete, but the audit log could not record it: {error}")
    return None


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Discard what the database holds.")
@click.option("--check", "only_check", is_flag=True, help="Read the whole file, and change nothing.")
@_every_tenant
def restore(file: Path, replace: bool, only_check: bool) -> None:
    """Fill the database and keys.json from a backup, whichever database it was made from.

    Stop the gateway first. A passphrase comes from a prompt, or from stdin if that is not a terminal.
    """
    from secondkey.operations.backup.archive import Archive

    with file.open("rb") as opened:
        archive = Archive(opened)
        passphrase = _passphrase() if archive.is_encrypted else None
        set_up_django()
        from secondkey.operations.backup import restoring

        found = restoring.Backup(archive.records(passphrase))
        if only_check:
            restoring.check(found)
            plain = "" if archive.is_encrypted else ", and unencrypted"
            return tell(f"{file} is whole{plain}: {_describe(found.contents)}.")
        restored = restoring.restore(found, replace=replace, actor=ACTOR)

    tell(f"Restored {_describe(found.contents)}, into {instance.place()}.")
    for path in restored.set_aside:
        tell(f"What it replaced is kept in {path}")
    if count := restored.doubts["unknown"]:
        tell(f"Writes that may have run since, now `unknown` for a reviewer to settle: {count:,}")
    if count := restored.doubts["held_again"]:
        tell(f"Writes waiting for approval again, with a warning and no votes: {count:,}")
    if count := restored.doubts["ended"]:
        tell(f"Open calls that had ended since, and are now closed: {count:,}")
    _tell_lost_writes(restored)
    _tell_what_is_left(restored)
    _tell_freezes(restored)
    if findings := restoring.audit_findings():
        raise Refusal("\n  ".join(["The restore is complete, but the audit log does not verify:", *findings]))
    return tell("The audit log verifies.")


def _tell_lost_writes(restored: "Restored") -> None:
    if counts := Counter(write.status for write in restored.lost):
        listed = ", ".join(f"{count:,} {status}" for status, count in sorted(counts.items()))
        tell(f"Writes that the backup lacks, whose calls are now gone: {listed}.")
    if in_doubt := [write for write in restored.lost if write.is_in_doubt]:
        tell("These may or may not have happened, and no reviewer will be asked. Check each upstream:")
    for write in in_doubt:
        when = f"{write.created_at:%Y-%m-%d %H:%M:%S} UTC"
        tell(f"  {write.id}  {write.tool}  {when}  {write.status}  in {write.tenant_id}")


def _tell_what_is_left(restored: "Restored") -> None:
    since = restored.since
    if since.is_known:
        counts = [f"  {what}: {count:,}" for what, count in restored.withdrawn.items()]
        tell("\n".join(["Carried over from the database that it replaced:", *(counts or ["  nothing"])]))
        if restored.has_gaps:
            tell(GAPS)
        if since.unread:
            tell(f"These could not be read from it, so check them yourself: {', '.join(since.unread)}.")
        if since.has_other_keys:
            tell("A key was rotated since the backup. If it had leaked, run `secondkey keys rotate` again.")
        for tenant in restored.tenants:
            if tenant in since.new_catalogs:
                tell(f"The catalog of {tenant} is the backup's. Apply the later one again if you want it.")
    else:
        tell(NOTHING_KNOWN)


def _tell_freezes(restored: "Restored") -> None:
    if restored.freezes:
        tell("Frozen before the restore, and still frozen:")
    for each in restored.freezes:
        what = f"{each.scope} {each.target}".strip()
        tell(printable(f"  {what} in {each.tenant_id}, by {each.set_by}: {each.reason or 'no reason given'}"))
    tell("Writes are frozen, approved ones too. When you have checked what happened since, lift that:")
    earlier = {each.tenant_id for each in restored.freezes if each.scope == "writes"}
    for tenant in restored.tenants:
        tell("  secondkey freeze --writes --lift" + ("" if tenant == "default" else f" --tenant {tenant}"))
        if tenant in earlier:
            tell("    That also ends the earlier freeze on writes, above. Wait until its reason has passed.")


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
