"""Reading files of cases, with the same reader and the same kind of messages as the configuration."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from dispatch.catalog.problems import BadFile, Place, Problem, suggestion
from dispatch.configuring.loading.reading import Document
from dispatch.configuring.loading.shape import fit
from dispatch.values.units import Section

S = TypeVar("S", bound=Section)


def read_cases(path: Path, model: type[S]) -> tuple[S, Document]:
    document = Document(path)
    found = fit(document.value, model)
    if isinstance(found, list):
        raise BadFile(*document.describe(found))
    return found, document


def refuse_any(document: Document, problems: Iterable[Problem]) -> None:
    if lines := document.describe(problems):
        raise BadFile(*lines)


def repeated_names(names: list[str]) -> Iterator[Problem]:
    seen = set()
    for index, name in enumerate(names):
        if name in seen:
            yield Problem(("cases", index, "name"), f"two cases are named {name}")
        seen.add(name)


def unknown(noun: str, name: str, known: Iterable[str], place: Place) -> Iterator[Problem]:
    """A misspelt name would make a case that passes for the wrong reason."""
    if name not in (known := list(known)):
        yield Problem(place, f"there is no {noun} named {name}{suggestion(name, known)}")
