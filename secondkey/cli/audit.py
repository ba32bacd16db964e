"""`secondkey audit`: search, export, verify and erase."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from audit.errors import Refusal, Unavailable
from audit.proof import formats
from audit.proof.checking import check_receipt
from secondkey.cli.common import open_tenant, tenant_option

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
# A query may start with -, which would otherwise be read as an option. So these have no short options.
_TAKES_A_QUERY = {"ignore_unknown_options": True, "help_option_names": ["--help"]}
_events_option = click.option("--events", is_flag=True, help="Sign-ins and changes, rather than calls.")
_CALL_COLUMNS = {
    "at": "WHEN",
    "id": "CALL",
    "status": "STATUS",
    "tool": "TOOL",
    "agent": "AGENT",
    "principal": "FOR",
    "approvers": "APPROVED BY",
    "summary": "SUMMARY",
}
_EVENT_COLUMNS = {"at": "WHEN", "kind": "EVENT", "actor": "BY", "payload": "DETAILS"}


@click.group()
def audit() -> None:
    """Search, export and verify the audit log."""


@audit.command(context_settings=_TAKES_A_QUERY)
@click.argument("query", nargs=-1)
@_events_option
@click.option("--limit", default=50, show_default=True, help="How many to show, up to 500.")
@click.option("--cursor", default="", help="Where an earlier search stopped.")
@click.option("--json", "as_json", is_flag=True, help="Whole records, one JSON object on each line.")
@tenant_option
def search(query: tuple[str, ...], events: bool, limit: int, cursor: str, as_json: bool, tenant: str) -> None:
    """Show the newest matches. For example: 'tool:refund_order args.cents>50000 date:last-quarter'."""
    open_tenant(tenant)
    from audit.search import finder
    from audit.search.export import json_lines
    from audit.search.plan import plan

    with _asked(query, events) as (text, what):
        planned = plan(tenant, text, what)
    if warning := _catch_up(tenant):
        click.echo(warning, err=True)
    page = finder.page(planned, cursor, limit)
    if as_json:
        click.echo(json_lines(page.items).encode(), nl=False)
    elif page.items:
        _print_table(_CALL_COLUMNS if what == "calls" else _EVENT_COLUMNS, page.items)
    else:
        hint = " For sign-ins and changes, add --events." * (what == "calls")
        click.echo(f"No {what} match.{hint}", err=True)
    if page.next:
        click.echo(f"There are more. Add: --cursor {page.next}", err=True)


@audit.command(context_settings=_TAKES_A_QUERY)
@click.argument("query", nargs=-1)
@_events_option
@click.option("--log", is_flag=True, help="Every event in order, with what is needed to recompute the root.")
@click.option("--format", type=click.Choice(["jsonl", "csv"]), help="By default, jsonl or as --output ends.")
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="A file, rather than stdout.")
@tenant_option
def export(
    query: tuple[str, ...], events: bool, log: bool, format: str | None, output: Path | None, tenant: str
) -> None:
    """Write every match. The export is itself recorded as an event."""
    format = format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")
    if log and (query or events or format != "jsonl"):
        raise click.UsageError("--log is the whole log as JSON Lines, so it takes no query or other format.")
    open_tenant(tenant)
    from audit.proof.logfile import export_log
    from audit.search import export as exporting

    if warning := _catch_up(tenant):
        click.echo(f"The export will be incomplete. {warning}", err=True)
    with _written_whole(output) as file, _progress("Exporting", quiet=file.isatty()) as advance:
        with _asked(query, events) as (text, what):
            chunks = (
                export_log(tenant, actor="cli")
                if log
                else exporting.export(tenant, text, what, format, actor="cli")
            )
        done = 0
        for count, chunk in chunks:
            file.write(chunk.encode())
            advance(done := done + count, None)
    click.echo(f"Exported {done:,} {'events' if log else what}.", err=True)
    sys.exit(1 if warning else 0)


@audit.command()
@click.option("--all", "retired", is_flag=True, help="Then the retired keys, one on each line.")
@tenant_option
def key(retired: bool, tenant: str) -> None:
    """Print the public key that checkpoints and receipts are signed with."""
    open_tenant(tenant)
    from audit.proof.sealing import public_keys

    click.echo("\n".join(public_keys()[: None if retired else 1]))


@audit.command()
@tenant_option
def checkpoint(tenant: str) -> None:
    """Print the latest signed checkpoint. Keep it elsewhere, for `verify --checkpoint`."""
    open_tenant(tenant)
    from audit.upkeep import checkpoint_now

    if warning := _catch_up(tenant):
        click.echo(warning, err=True)
    click.echo(json.dumps(checkpoint_now(tenant)))


@audit.command()
@click.argument("call_id")
@tenant_option
def receipt(call_id: str, tenant: str) -> None:
    """Print a call's signed receipt."""
    open_tenant(tenant)
    from audit.proof.receipts import issue_receipt

    _catch_up(tenant)
    click.echo(json.dumps(issue_receipt(tenant, call_id), indent=2))


@audit.command()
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
    document = _read_json(receipt, receipt.read_bytes())
    proved = check_receipt(document, keys)
    summary = document["summary"]
    outcome = f": {summary['tool']}, {summary['status']}" if summary["tool"] else ""
    for line in [f"The receipt for {document['call']} is valid{outcome}.", *(f"  {each}" for each in proved)]:
        click.echo(_inert(line))
    return None


@audit.command()
@tenant_option
def reindex(tenant: str) -> None:
    """Make the search tables afresh from the events."""
    open_tenant(tenant)
    from audit.rebuild import rebuild_search

    with _progress("Indexing") as advance:
        rebuild_search(tenant, advance)
    click.echo("Search was rebuilt from the events.")


@audit.command()
@click.option("--principal", required=True, help="Their id, exactly as agents gave it.")
@click.option("--reason", default="request", help="Kept for ever, so name a ticket and not a person.")
@click.confirmation_option(prompt="This cannot be undone. Erase?")
@tenant_option
def erase(principal: str, reason: str, tenant: str) -> None:
    """Erase the payloads of everything done for one principal. The proofs stay valid."""
    open_tenant(tenant)
    from secondkey.erasure import erase_principal

    if warning := _catch_up(tenant):
        raise Unavailable(warning)
    outcome = erase_principal(tenant, principal, reason=reason, actor="cli")
    click.echo(
        f"Erased {outcome.calls:,} calls, {outcome.runs:,} runs and {outcome.events:,} events' payloads."
    )
    if outcome.left:
        raise Refusal(
            f"These calls are still open or have an unknown outcome: {', '.join(outcome.left)}. "
            "Decide, cancel or settle them, then run this again."
        )


def _verify_log(tenant: str, kept: list[Any], keys: list[str]) -> None:
    open_tenant(tenant)
    from audit.proof.verify import verify

    _catch_up(tenant)  # if the log cannot be sealed, the findings say why
    with _progress("Verifying") as advance:
        report = verify(tenant, kept=kept, keys=keys, progress=advance)
    if report.findings:
        raise formats.Unproven("\n".join(["The record has been altered.", *map(_inert, report.findings)]))
    click.echo(
        f"Verified {report.events:,} events and the records of {report.calls:,} calls. Nothing was altered."
    )
    if report.erased:
        click.echo(f"{report.erased:,} payloads were erased, each on the record.")
    if report.unsealed:
        click.echo(f"{report.unsealed:,} newer events are not sealed yet.")
    if kept:
        click.echo(f"The log has only grown since the kept checkpoint of {min(each['at'] for each in kept)}.")


def _catch_up(tenant: str) -> str:
    from audit.upkeep import bring_up_to_date

    return bring_up_to_date(tenant, seconds=60)


@contextmanager
def _asked(words: tuple[str, ...], events: bool) -> Iterator[tuple[str, str]]:
    """The query and what it searches. A fault in it is shown with a line under the place."""
    from audit.search.plan import subject_of
    from audit.search.query import QueryError

    for word in words:
        if word.startswith("--"):
            raise click.NoSuchOption(word)
    query = " ".join(words)
    try:
        yield query, "events" if events else subject_of(query)
    except QueryError as error:
        before, wrong = _inert(query[: error.start]), _inert(query[error.start : error.end])
        pointer = " " * len(before) + "^" * len(wrong)
        raise Refusal(f"{_inert(str(error))}\n  {_inert(query)}\n  {pointer}") from error


def _inert(text: str) -> str:
    """Terminal controls and direction marks are shown, not obeyed."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _print_table(columns: dict[str, str], items: list[dict[str, Any]]) -> None:
    def shown(value: Any) -> str:
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value
        return _inert(", ".join(text) if isinstance(text, list) else text) or "-"

    lines = [list(columns.values()), *([shown(item[name]) for name in columns] for item in items)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


@contextmanager
def _progress(label: str, *, quiet: bool = False) -> Iterator[Callable[[int, int | None], None]]:
    console = Console(stderr=True)
    columns = (TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    hidden = quiet or not console.is_terminal
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def _written_whole(path: Path | None) -> Iterator[IO[bytes]]:
    """A failed export leaves no file that could pass for a complete one, and spoils no earlier one."""
    if path is None or (path.exists() and not path.is_file()):
        with click.open_file(str(path or "-"), "wb") as stream:
            yield stream
        return
    draft = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        with draft.open("xb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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
        documents = [_read_json(path, line) for line in raw.strip().split(b"\n")]
    return [_unwrapped(document) for document in documents]


def _unwrapped(document: Any) -> Any:
    for name in ("data", "checkpoint"):
        if isinstance(document, dict) and name in document:
            document = document[name]
    return document
