"""Showing long work on stderr."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LINES = 10


def say(text: str) -> None:
    Console(stderr=True).out(text, highlight=False)


@contextmanager
def progress_bar(
    label: str, *, quiet: bool = False, announce: bool = False
) -> Iterator[Callable[[int, int | None], None]]:
    """Only a terminal gets the bar. With `announce`, a service's log gets a line now and then."""
    console = Console(stderr=True)
    columns = (TextColumn(label), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    hidden, in_lines = quiet or not console.is_terminal, announce and not console.is_terminal
    told = time.monotonic()
    if in_lines:
        say(f"{label}...")
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=hidden) as bar:
        task = bar.add_task(label, total=None)

        def advance(done: int, total: int | None) -> None:
            nonlocal told
            bar.update(task, completed=done, total=total)
            if in_lines and time.monotonic() > told + SECONDS_BETWEEN_LINES:
                told = time.monotonic()
                say(f"{label}: {done:,} of {total:,}")

        yield advance
