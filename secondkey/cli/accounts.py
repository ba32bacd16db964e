"""What the commands for tenants, users, agents and secrets share."""

import codecs
import json
import sys
from datetime import datetime, timedelta
from typing import Any

import click

from secondkey_common.errors import Refusal

ACTOR = "cli"


def duration(text: str) -> timedelta:
    """An option's type."""
    from dispatch.values.units import seconds

    try:
        length = seconds(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if length > seconds("10y"):
        raise click.BadParameter("it can be at most 3650d")
    return timedelta(seconds=length)


expires_option = click.option("--expires", "lifetime", type=duration, help="How long it lasts, such as 90d.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")


def tell(message: str) -> None:
    """To stderr, so that stdout holds only what a script wants."""
    click.echo(message, err=True)


def replacement(given: tuple[str, ...]) -> list[str] | None:
    """A repeatable option's new list. None leaves the list alone; one empty value empties it."""
    return [text for text in given if text] if given else None


def read_hidden(prompt: str) -> str:
    """From a terminal without echo, or all of stdin less the line ending that shells add."""
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    raw = sys.stdin.buffer.read()
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise Refusal("Standard input is not UTF-8 text. Encode binary data, as base64 for one.") from None
    return text.removesuffix("\n").removesuffix("\r")


def print_rows(rows: list[dict[str, Any]], *, as_json: bool, if_empty: str) -> None:
    if as_json:
        click.echo(json.dumps(rows, indent=2, default=datetime.isoformat))
    elif not rows:
        tell(if_empty)
    else:
        lines = [[name.upper() for name in rows[0]], *([_cell(v) for v in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M} UTC"
        case list():
            return ",".join(value) or "-"
    return "-" if value in (None, "") else str(value)
