"""Plain tables for the terminal."""

from collections.abc import Sequence

import click

from secondkey.cli.catalog import printable


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first row is the heading. The first column is to the left, and the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for number, (label, *rest) in enumerate(cells):
        line = "  ".join([label.ljust(first), *map(str.rjust, rest, widths)])
        click.secho(line.rstrip(), bold=number == 0)
    click.echo()
