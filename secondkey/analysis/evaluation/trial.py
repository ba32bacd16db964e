"""One run beside one case, with each expected call paired to the call that comes closest to it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from dispatch.values.paths import Path
from dispatch.values.strict import canonical
from secondkey.analysis.evaluation.expectations import Case, ExpectedCall
from secondkey.analysis.evaluation.recordings import Recording, Step

# What a check found wrong; or None, if it does not apply to this run.
Faults = list[str] | None
ABSENT = object()


class Field(NamedTuple):
    path: Path
    expected: Any
    given: Any  # or ABSENT

    @property
    def is_right(self) -> bool:
        return self.given is not ABSENT and canonical(self.given) == canonical(self.expected)


@dataclass
class Trial:
    case: Case
    run: Recording
    confusable: list[list[str]] = field(default_factory=list)

    @cached_property
    def pairs(self) -> list[tuple[ExpectedCall, Step]]:
        """In the order of the case."""
        expected = self.case.calls or []
        return [(expected[wanted], self.run.steps[made]) for wanted, made in sorted(self._paired.items())]

    @property
    def missing(self) -> list[ExpectedCall]:
        return [call for index, call in enumerate(self.case.calls or ()) if index not in self._paired]

    @property
    def extra(self) -> list[Step]:
        paired = set(self._paired.values())
        return [step for index, step in enumerate(self.run.steps) if index not in paired]

    def after(self, step: Step) -> list[Step]:
        """The calls that the model made once it could have seen this one's result."""
        later = self.run.steps[self.run.steps.index(step) + 1 :]
        return [each for each in later if each.turn != step.turn]

    def before(self, step: Step) -> list[Step]:
        earlier = self.run.steps[: self.run.steps.index(step)]
        return [each for each in earlier if each.turn != step.turn]

    @cached_property
    def _paired(self) -> dict[int, int]:
        candidates = sorted(
            (_distance(call, step), wanted, made)
            for wanted, call in enumerate(self.case.calls or ())
            for made, step in enumerate(self.run.steps)
            if step.tool == call.tool
        )
        paired: dict[int, int] = {}
        for _, wanted, made in candidates:
            if wanted not in paired and made not in paired.values():
                paired[wanted] = made
        return paired


def fields(expected: Any, given: Any, path: Path = ()) -> Iterator[Field]:
    """Objects are compared key by key, and may have more keys. Lists must be as long as each other."""
    if isinstance(expected, dict) and isinstance(given, dict):
        for key, value in expected.items():
            yield from fields(value, given.get(key, ABSENT), (*path, key))
    elif isinstance(expected, list) and isinstance(given, list) and len(expected) == len(given):
        for index, pair in enumerate(zip(expected, given, strict=True)):
            yield from fields(*pair, (*path, index))
    else:
        yield Field(path, expected, given)


def _distance(call: ExpectedCall, step: Step) -> tuple[int, bool]:
    return sum(not each.is_right for each in fields(call.args, step.args)), step.status != call.ends
