"""The file of cases: for each task, the calls and the answer that a good run has."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from dispatch.catalog.in_force import Catalog
from dispatch.catalog.problems import Place, Problem
from dispatch.values.strict import StrictError, read_arguments
from dispatch.values.units import Section
from secondkey.analysis.files import read_cases, refuse_any, repeated_names, unknown


class ExpectedCall(Section):
    """Each expected call is paired with the closest call to its tool. Arguments are compared after the
    gateway's repairs and before any reviewer's edit. Fields under `redact` are compared, and their values are
    not printed."""

    tool: str
    """The tool's name."""
    args: dict[str, Any] = {}
    """Compared field by field. Fields that are left out may be anything, and lists are compared in order."""
    ends: Literal["succeeded", "failed", "unknown", "denied", "rejected", "pending_approval"] = "succeeded"
    """The status that the call must have."""
    held: bool | None = None
    """Whether it must, or must not, have waited for approval."""


class ExpectedAnswer(Section):
    includes: list[str] = []
    """Text that the final answer must have, ignoring case."""
    excludes: list[str] = []
    """Text that it must not have."""


class Case(Section):
    name: str
    """A name that no other case has. The case scores the runs named `NAME` or `NAME/ANYTHING`."""
    runs: str | None = None
    """A pattern, such as `ticket-*`, for the names of the runs to score instead."""
    calls: list[ExpectedCall] | None = None
    """The calls that a good run makes. `[]` means that it should call nothing. If it is left out, only the
    checks that need no expected calls apply."""
    ordered: bool = False
    """The calls must come in this order."""
    may_call: list[str] = []
    """Other tools that it may call, as names or patterns such as `list_*`."""
    answer: ExpectedAnswer = ExpectedAnswer()

    @property
    def patterns(self) -> list[str]:
        return [self.runs] if self.runs else [self.name, f"{self.name}/*"]


class Expectations(Section):
    confusable: list[list[str]] = []
    """Groups of tools that are easily taken for each other."""
    cases: list[Case] = Field(min_length=1)
    """The tasks, and what a good run of each has."""


def read_expectations(path: Path, catalog: Catalog) -> Expectations:
    expectations, document = read_cases(path, Expectations)
    refuse_any(document, _problems(expectations, catalog))
    return expectations


def _problems(expectations: Expectations, catalog: Catalog) -> Iterator[Problem]:
    yield from repeated_names([case.name for case in expectations.cases])
    for index, group in enumerate(expectations.confusable):
        for name in group:
            yield from unknown("tool", name, catalog.tools, ("confusable", index))
    for index, case in enumerate(expectations.cases):
        for position, call in enumerate(case.calls or ()):
            place: Place = ("cases", index, "calls", position)
            yield from unknown("tool", call.tool, catalog.tools, (*place, "tool"))
            try:
                read_arguments(call.args)
            except StrictError as error:
                yield Problem((*place, "args"), str(error))
