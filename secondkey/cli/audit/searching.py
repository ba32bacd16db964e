"""`secondkey audit search`, `export` and `reindex`."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from secondkey.cli.accounts import print_rows
from secondkey.cli.audit.waiting import catch_up
from secondkey.cli.catalog import printable
from secondkey.cli.common import hide_stdout, tenant_option
from secondkey.progress import progress_bar
from secondkey.startup import open_tenant
from secondkey_common.errors import Refusal

if TYPE_CHECKING:
    from audit.search.plan import Plan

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
    "decided": "DECIDED BY",
    "summary": "SUMMARY",
}
_EVENT_COLUMNS = {"at": "WHEN", "kind": "EVENT", "actor": "BY", "payload": "DETAILS"}


@click.command(context_settings=_TAKES_A_QUERY)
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
    if warning := catch_up(tenant):
        click.echo(warning, err=True)
    if planned.total:
        _print_total(planned, warning, as_json=as_json)
        return
    page = finder.page(planned, cursor, limit)
    hide_stdout()
    if as_json:
        click.echo(json_lines(page.items).encode(), nl=False)
    elif what == "calls":
        calls = [{**call, "decided": _deciders(call)} for call in page.items]
        _print_table(_CALL_COLUMNS, calls, "No calls match. For sign-ins and changes, add --events.")
    else:
        _print_table(_EVENT_COLUMNS, page.items, "No events match.")
    if page.next:
        click.echo(f"There are more. Add: --cursor {page.next}", err=True)


@click.command(context_settings=_TAKES_A_QUERY)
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

    if warning := catch_up(tenant):
        click.echo(f"The export will be incomplete. {warning}", err=True)
    with _written_whole(output) as file, progress_bar("Exporting", quiet=file.isatty()) as advance:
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


@click.command()
@tenant_option
def reindex(tenant: str) -> None:
    """Make the search tables afresh from the events."""
    open_tenant(tenant)
    from audit.rebuild import rebuild_search

    with progress_bar("Indexing") as advance:
        rebuild_search(tenant, advance)
    click.echo("Search was rebuilt from the events.")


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
        before, wrong = printable(query[: error.start]), printable(query[error.start : error.end])
        pointer = " " * len(before) + "^" * len(wrong)
        raise Refusal(f"{printable(str(error))}\n  {printable(query)}\n  {pointer}") from error


def _deciders(call: dict[str, Any]) -> list[str]:
    return [vote["user"] for vote in call["votes"] or () if not vote["approve"]] or call["approvers"] or []


def _print_total(planned: "Plan", warning: str, *, as_json: bool) -> None:
    from secondkey.analysis.totals import total

    with progress_bar("Adding up") as advance:
        made = total(planned, most=None, progress=lambda done: advance(done, None))
    made.gaps += [warning] if warning else []
    hide_stdout()
    if as_json:
        click.echo(json.dumps(asdict(made)))
        return
    columns = {"status": "STATUS", "calls": "CALLS", "shown": "PARTIAL TOTAL" if made.gaps else "TOTAL"}
    rows = [{**asdict(each), "calls": f"{each.calls:,}"} for each in made.sums]
    _print_table(columns, rows, "No match has such an amount.")
    for gap in made.gaps:
        click.echo(gap)


def _print_table(columns: dict[str, str], items: list[dict[str, Any]], if_empty: str) -> None:
    def shown(value: Any) -> str:
        text = json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else value
        return printable(", ".join(text) if isinstance(text, list) else text) or "-"

    rows = [{heading: shown(item[name]) for name, heading in columns.items()} for item in items]
    print_rows(rows, as_json=False, if_empty=if_empty)


@contextmanager
def _written_whole(path: Path | None) -> Iterator[IO[bytes]]:
    """A failed export leaves no file that could pass for a complete one, and spoils no earlier one."""
    if path is None or (path.exists() and not path.is_file()):
        if path is None:
            hide_stdout()
        with click.open_file(str(path or "-"), "wb") as stream:
            yield stream
        return
    draft = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600)) as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
