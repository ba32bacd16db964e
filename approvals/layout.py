"""Arranging an effect for its reviewer: what changes, the resource's facts, and the arguments, each once."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from approvals.diffs import Change, Diff, is_long, of_preview, spell
from approvals.figures import ResourceMoney, as_shown
from approvals.mail import is_html
from approvals.money import field_of
from dispatch.catalog.in_force import Tool
from dispatch.policy.digest import hash_of
from dispatch.policy.effect import Effect
from dispatch.values.paths import Path, leaves
from secondkey_common.templatetags.inert import Figure

CHIEF_FACTS, MOST_FACTS = 6, 300
# The facts that a decision most often turns on, in order.
TELLING = [
    re.compile(words, re.IGNORECASE)
    for words in (
        "total|amount|balance|price",
        "status|state$",
        "customer|owner|payee|email",
        "name|title|item",
    )
]
SHOWN_ABOVE = Figure("shown above")


@dataclass(frozen=True)
class Argument:
    name: str
    value: Any
    marks: list[str]  # why it needs a second look
    is_html: bool
    is_shown_above: bool

    @property
    def is_long(self) -> bool:
        return len(str(self.value)) > 60


class Layout:
    def __init__(self, tool: Tool, shown: Effect, marks: dict[str, list[str]]) -> None:
        """`marks` are by the name of an argument."""
        self._tool, self._shown, self._marks = tool, shown, marks
        self._diff = None if shown.rows else of_preview(shown.preview)
        self._order = {name: place for place, name in enumerate(tool.input.names)}
        self.money = ResourceMoney(tool, shown.arguments, shown.resource)

    @cached_property
    def diff(self) -> Diff | None:
        if self._diff is None:
            return None
        is_inferred = self._shown.preview and self._shown.preview.get("inferred")
        unchanged = [each for each in self._diff.unchanged if is_inferred or not self._is_a_fact(each)]
        changes = sorted(self._diff.changes, key=lambda each: self._place(each.steps[:1]))
        return Diff([*map(self.money.show, changes)], [*map(self.money.show, unchanged)])

    @cached_property
    def facts(self) -> tuple[list[tuple[str, Any]], list[tuple[str, Any]]]:
        """Of the resource, less what changes: the chief ones, and the rest."""
        changed = {each.steps for each in self._diff.changes} if self._diff else set()
        resource = (
            self._shown.resource if isinstance(self._shown.resource, dict) and not self._shown.rows else {}
        )
        steady = (
            (path, value)
            for path, value in leaves(resource)
            if not any(path[:depth] in changed for depth in range(1, len(path) + 1))
        )
        found = [(path, value) for path, value in islice(steady, MOST_FACTS) if not self._is_in_diff(value)]
        chief = sorted((each for each in found if self._is_chief(*each)), key=lambda each: _rank(each[0]))
        chief = chief[:CHIEF_FACTS]
        return self._spelt(chief), self._spelt([each for each in found if each not in chief])

    @cached_property
    def arguments(self) -> list[Argument]:
        """In the schema's order. One that the diff has just shown is left out."""
        names = sorted(self._shown.arguments, key=lambda name: self._place((name,)))
        every = (self._argument(name, self._shown.arguments[name]) for name in names)
        return [each for each in every if each.marks or each.is_html or not each.is_shown_above]

    @property
    def body(self) -> Any:
        """The request's, less the long texts that are arguments too."""
        texts = {
            value for _, value in leaves(self._shown.arguments) if isinstance(value, str) and is_long(value)
        }

        def briefly(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: briefly(each) for name, each in value.items()}
            if isinstance(value, list):
                return [briefly(each) for each in value]
            return SHOWN_ABOVE if value in texts else value

        return briefly(self._shown.request and self._shown.request["body"])

    def _argument(self, name: str, value: Any) -> Argument:
        parts = list(leaves(value, (name,)))
        is_shown = bool(parts) and all(self._is_written(path, part) for path, part in parts)
        as_mail = isinstance(value, str) and self._is_mail(name) and is_html(value)
        if not as_mail:
            value = as_shown(self._arranged(value, (name,)), self._tool.input.currency_at, (name,))
        return Argument(name, value, self._marks.get(name, []), as_mail, is_shown)

    def _arranged(self, value: Any, path: Path) -> Any:
        if isinstance(value, list):
            return [self._arranged(each, (*path, index)) for index, each in enumerate(value)]
        if not isinstance(value, dict):
            return SHOWN_ABOVE if self._is_in_diff(value, "after") else value
        described = [name for part in self._tool.input.at(path) for name in part.get("properties", ())]
        names = dict.fromkeys([*(name for name in described if name in value), *value])
        return {name: self._arranged(value[name], (*path, name)) for name in names}

    def _place(self, steps: Path) -> int:
        return self._order.get(str(steps[0]), len(self._order)) if steps else 0

    def _is_mail(self, name: str) -> bool:
        types = {part.get("contentMediaType") for part in self._tool.input.at((name,))}
        return (
            "text/html" in types
            or "html" in name.lower()
            or "subject" in map(str.lower, self._shown.arguments)
        )

    @cached_property
    def _in_diff(self) -> dict[str, set[tuple[Path, str]]]:
        """For each side, every field that the changes show, by its last name. A long text needs no name."""
        changes = self._diff.changes if self._diff else []
        return {
            side: {
                _identity(path, value)
                for change in changes
                if change.kind != absent
                for path, value in leaves(getattr(change, side), change.steps)
            }
            for side, absent in (("before", "added"), ("after", "removed"))
        }

    def _is_written(self, path: Path, value: Any) -> bool:
        return self._is_in_diff(value, "after") or _identity(path, value) in self._in_diff["after"]

    def _is_in_diff(self, value: Any, side: str = "before") -> bool:
        if not (isinstance(value, str) and is_long(value)):
            return False
        sample = self._shown.preview and self._shown.preview.get("sample")
        if sample and side == "before":
            return True  # too long to show in the diff, so also among the facts
        abridged = sample.get("abridged", []) if sample else []
        return _identity((), value) in self._in_diff[side] or hash_of(value) in abridged

    def _is_a_fact(self, change: Change) -> bool:
        value = self._shown.resource
        for step in change.steps:
            value = value.get(step) if isinstance(value, dict) else None
        return bool(change.steps) and value == change.after and not self._has_more_facts

    @cached_property
    def _has_more_facts(self) -> bool:
        return next(islice(leaves(self._shown.resource), MOST_FACTS, None), None) is not None

    def _is_chief(self, path: Path, value: Any) -> bool:
        is_brief = (
            value not in (None, "") and len(str(value)) <= 60 and len(path) <= 2 and path == field_of(path)
        )
        is_version = str(value) == self._shown.version and _rank(path) == len(TELLING)
        is_argument = isinstance(value, str) and value in self._shown.arguments.values()
        return is_brief and not is_version and not is_argument

    def _spelt(self, facts: list[tuple[Path, Any]]) -> list[tuple[str, Any]]:
        return [(spell(path), as_shown(value, self.money.currency_at, path)) for path, value in facts]


def _rank(path: Path) -> int:
    name = spell(path)
    return next((place for place, words in enumerate(TELLING) if words.search(name)), len(TELLING))


def _identity(path: Path, value: Any) -> tuple[Path, str]:
    return (() if isinstance(value, str) and is_long(value) else field_of(path)[-1:]), repr(value)
