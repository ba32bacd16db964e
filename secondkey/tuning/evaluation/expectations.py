"""The file of cases: for each task, the calls and the answer that a good run has."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from dispatch.catalog import Catalog
from dispatch.config.problems import Place, Problem
from dispatch.config.units import Section
from dispatch.values.strict import StrictError, read_arguments
from secondkey.tuning.files import read_cases, refuse_any, repeated_names, unknown


class ExpectedCall(Section):
    tool: str
    args: dict[str, Any] = {}  # fields that are left out may be anything
    ends: Literal["succeeded", "failed", "unknown", "denied", "rejected", "pending_approval"] = "succeeded"
    held: bool | None = None


class ExpectedAnswer(Section):
    includes: list[str] = []
    excludes: list[str] = []


class Case(Section):
    name: str
    runs: str | None = None  # a pattern for the runs' names
    # Empty: it should call nothing. Left out: only the checks that need no expected calls apply.
    calls: list[ExpectedCall] | None = None
    ordered: bool = False
    may_call: list[str] = []
    answer: ExpectedAnswer = ExpectedAnswer()

    @property
    def patterns(self) -> list[str]:
        return [self.runs] if self.runs else [self.name, f"{self.name}/*"]


class Expectations(Section):
    confusable: list[list[str]] = []
    cases: list[Case] = Field(min_length=1)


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
