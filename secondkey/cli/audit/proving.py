"""`secondkey audit key`, `checkpoint`, `receipt` and `verify`."""

import gc
import json
import os
from pathlib import Path
from typing import Any

import click

from audit.proof import formats
from audit.proof.checking import Doubt, check_receipt
from audit.proof.edits import edits_in
from secondkey.cli.audit.waiting import catch_up
from secondkey.cli.catalog import printable
from secondkey.cli.common import hide_stdout, tenant_option
from secondkey.progress import progress_bar
from secondkey.startup import open_tenant
from secondkey_common.errors import Refusal

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option("--all", "retired", is_flag=True, help="Then the retired keys, one on each line.")
@tenant_option
def key(retired: bool, tenant: str) -> None:
    """Print the public key that checkpoints and receipts are signed with."""
    open_tenant(tenant)
    from audit.proof.sealing import public_keys

    click.echo("\n".join(public_keys()[: None if retired else 1]))


@click.command()
@tenant_option
def checkpoint(tenant: str) -> None:
    """Print the latest signed checkpoint. Keep it elsewhere, for `verify --checkpoint`."""
    open_tenant(tenant)
    from audit.upkeep import checkpoint_now

    if warning := catch_up(tenant):
        click.echo(warning, err=True)
    click.echo(json.dumps(checkpoint_now(tenant)))


@click.command()
@click.argument("call_id")
@tenant_option
def receipt(call_id: str, tenant: str) -> None:
    """Print a call's signed receipt."""
    open_tenant(tenant)
    from audit.proof.receipts import issue_receipt

    catch_up(tenant)
    hide_stdout()
    click.echo(json.dumps(issue_receipt(tenant, call_id), indent=2))


@click.command()
@click.option(
    "--checkpoint", "kept", type=_FILE, multiple=True, help="A file of checkpoints kept from earlier."
)
@click.option("--receipt", type=_FILE, help="Check this receipt instead. It needs --key and no database.")
@click.option("--key", help="The public key to trust, or a file of them.")
@tenant_option
def verify(kept: tuple[Path, ...], receipt: Path | None, key: str | None, tenant: str) -> None:
    """Check that nothing in the log was edited, removed, inserted or reordered."""
    keys = [] if key is None else _read_keys(key)
    if receipt is None:
        return _verify_log(tenant, [each for path in kept for each in _read_checkpoints(path)], keys)
    if kept or not keys:
        raise click.UsageError("--receipt goes with --key, from `secondkey audit key`, and nothing else.")
    return _verify_receipt(_read_json(receipt, receipt.read_bytes()), keys)


def _verify_receipt(document: Any, keys: list[str]) -> None:
    proved = check_receipt(document, keys)
    call, told = document["summary"], []
    if call["tool"]:  # unless it was erased
        whom = f" for {call['principal']}" if call["principal"] else ""
        told = [f"{call['agent']} proposed it{whom} at {document['events'][0]['at']}."]
        for number, edit in enumerate(edits := edits_in(document["events"])):
            whose = "They were then" if number else "The proposed arguments were"
            told.append(f"{whose} {json.dumps(edit['before'], ensure_ascii=False)}.")
            told.append(f"{edit['user']} edited them at {edit['at']}.")
        final = json.dumps(call["arguments"], ensure_ascii=False)
        told.append(f"Its {'final ' if edits else ''}arguments are {final}.")
    outcome = f": {call['tool']}, {call['status']}" if call["tool"] else ""
    click.echo(printable(f"The receipt for {document['call']} is valid{outcome}."))
    for line in [*told, *proved]:
        click.echo(f"  {'Warning: ' if isinstance(line, Doubt) else ''}{printable(line)}")


def _verify_log(tenant: str, kept: list[Any], keys: list[str]) -> None:
    open_tenant(tenant)
    from audit.proof.verify import verify

    catch_up(tenant)  # if the log cannot be sealed, the findings say why
    gc.freeze()  # or a tenth of the time goes on looking through Django's own objects for garbage
    with progress_bar("Verifying") as advance:
        report = verify(tenant, kept=kept, keys=keys, progress=advance)
    if report.findings:
        raise formats.Unproven("\n".join(["The record has been altered.", *map(printable, report.findings)]))
    calls = "1 call" if report.calls == 1 else f"{report.calls:,} calls"
    click.echo(f"Verified {report.events:,} events and the records of {calls}. Nothing was altered.")
    if report.erased:
        click.echo(f"{report.erased:,} payloads were erased, each on the record.")
    if report.unsealed:
        click.echo(f"{report.unsealed:,} newer events are not sealed yet.")
    if kept:
        click.echo(f"The log has only grown since the kept checkpoint of {min(each['at'] for each in kept)}.")


def _read_keys(given: str) -> list[str]:
    is_file = os.path.isfile(given)  # noqa: PTH113 - unlike Path, it takes a name of any length
    return formats.read_public_keys(Path(given).read_text("utf-8-sig", "replace") if is_file else given)


def _read_json(path: Path, raw: bytes) -> Any:
    try:
        return formats.read_document(raw)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{path} is not valid JSON: {error}") from error


def _read_checkpoints(path: Path) -> list[Any]:
    """One checkpoint, or one on each line. A webhook's whole body will do."""
    raw = path.read_bytes()
    try:
        documents = [formats.read_document(raw)]
    except (ValueError, RecursionError):
        documents = [_read_json(path, line) for line in raw.splitlines() if line.strip()]
    if not documents:
        raise Refusal(f"{path} is empty. Keep what `secondkey audit checkpoint` prints.")
    return [_unwrapped(document) for document in documents]


def _unwrapped(document: Any) -> Any:
    for name in ("data", "checkpoint"):
        if isinstance(document, dict) and name in document:
            document = document[name]
    return document
