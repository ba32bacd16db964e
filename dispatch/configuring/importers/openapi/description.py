"""A description and its operations."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from dispatch.catalog.problems import BadFile, suggestion
from dispatch.configuring.importers.openapi import swagger
from dispatch.configuring.importers.openapi.references import Json, References, Unconvertible
from dispatch.configuring.loading.reading import Document
from secondkey_common.errors import Refusal

METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
PARAMETER = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True, eq=False)
class Operation:
    method: str
    route: str  # as written. Some add a fragment or a query, to describe one path twice
    refs: References
    shared: Json  # the path's own entry
    written: Json

    @property
    def label(self) -> str:
        return f"{self.method} {self.route}"

    @cached_property
    def path(self) -> str:
        return re.split(r"[?#]", self.route)[0]

    @property
    def id(self) -> str:
        return self.refs.text(self.written, "operationId")

    @cached_property
    def entry(self) -> Json:
        """In OpenAPI 3's terms, with the path's parameters among its own."""
        listed = [
            each for part in (self.shared, self.written) for each in self.refs.at(part, "parameters") or ()
        ]
        by_name = {(each["in"], each["name"]): each for each in map(self.refs.followed, listed)}
        entry = self.written | {"parameters": list(by_name.values())}
        return swagger.upgraded(entry, self.refs) if "swagger" in self.refs.root else entry

    @property
    def parameters(self) -> list[Json]:
        return list(self.entry["parameters"])

    @property
    def tags(self) -> list[str]:
        listed = self.written.get("tags") or []
        return [self.refs.text(each) for each in (listed if isinstance(listed, list) else [listed])]

    def parameter(self, place: str, name: str) -> Json | None:
        wanted = (place, name.lower())
        return next(
            (each for each in self.parameters if (each["in"], str(each["name"]).lower()) == wanted), None
        )

    def inherited(self, key: str) -> Any:
        return next(
            (self.refs.at(each, key) for each in (self.entry, self.shared, self.refs.root) if key in each),
            None,
        )

    def answers_with(self, status: str) -> bool:
        return status in (self.refs.at(self.entry, "responses") or {})

    @cached_property
    def success(self) -> Json:
        """The description of its usual answer."""
        try:
            responses = self.refs.at(self.entry, "responses") or {}
            return (
                next((self.refs.at(responses, each) for each in sorted(responses) if each[0] == "2"), None)
                or {}
            )
        except Unconvertible:
            return {}

    @cached_property
    def answer(self) -> Any:
        """That answer's schema as written: empty if none is given, and None if it is known not to be JSON."""
        try:
            content = self.refs.entries(self.success, "content")
        except Unconvertible:
            return {}
        described = [
            (each or {}).get("schema", {}) for media_type, each in content.items() if is_json(media_type)
        ]
        return described[0] if described else None if content else {}


class Description:
    def __init__(self, path: Path) -> None:
        root = Document(path, has_expressions=False).value
        version = str(root.get("openapi", root.get("swagger"))) if isinstance(root, dict) else ""
        if not version.startswith(("3", "2")):
            raise BadFile(
                f"{path}: this is not an OpenAPI description; it has no `openapi: 3.x` or `swagger: 2.0`"
            )
        self.refs = References(path, root)
        try:
            paths = self.refs.at(root, "paths")
        except Unconvertible as reason:
            raise BadFile(f"{path}: paths: {reason}") from None
        if not isinstance(paths, dict):
            raise BadFile(f"{path}: it describes no paths")
        self.operations: dict[str, Operation] = {}  # by the name that its tool would have
        self.unreadable: list[str] = []
        for route, entry in paths.items():
            for operation in self._operations_at(route, entry) if route.startswith("/") else ():
                name = stem = slug(operation.id) or slug(
                    operation.label.replace(operation.method, operation.method.lower(), 1)
                )
                count = 1
                while name in self.operations:
                    name = f"{stem}_{(count := count + 1)}"
                self.operations[name] = operation

    def chosen(self, patterns: Sequence[str], tags: Sequence[str]) -> dict[str, Operation]:
        names = set() if patterns or tags else set(self.operations)
        for pattern in patterns:
            found = {name for name, each in self.operations.items() if _is_named(name, each, pattern)}
            if not found:
                known = [*self.operations, *(each.label for each in self.operations.values())]
                raise Refusal(f"No operation matches {pattern}{suggestion(pattern, known) or '.'}")
            names |= found
        for tag in tags:
            wanted = tag.strip().casefold()
            found = {name for name, each in self.operations.items() if wanted in map(str.casefold, each.tags)}
            if not found:
                known = [tag for each in self.operations.values() for tag in each.tags]
                raise Refusal(f"No operation has the tag {tag}{suggestion(tag, known) or '.'}")
            names |= found
        return {name: each for name, each in self.operations.items() if name in names}

    def _operations_at(self, route: str, entry: Any) -> Iterator[Operation]:
        try:
            shared = self.refs.followed(entry)
        except Unconvertible as reason:
            self.unreadable.append(f"{route}: {reason}")
            return
        for method in (each for each in shared if each in METHODS) if isinstance(shared, dict) else ():
            try:
                if not isinstance(written := self.refs.at(shared, method), dict):
                    raise Unconvertible("it is not valid OpenAPI")
                yield Operation(method.upper(), route, self.refs, shared, written)
            except Unconvertible as reason:
                self.unreadable.append(f"{method.upper()} {route}: {reason}")


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower().endswith(("/json", "+json", "*/*", "application/*"))


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text)[:100].strip("_-")


def outline(path: str) -> str:
    """/orders/{id}, /orders/{order}/ and /orders/:id are one path."""
    return re.sub(r"\{[^{}]*\}|(?<=/):\w+", "{}", path).rstrip("/")


def _is_named(name: str, operation: Operation, pattern: str) -> bool:
    label = outline(operation.label)
    wanted = outline(" ".join(pattern.split())).casefold()
    return any(
        fnmatchcase(each.casefold(), wanted) for each in (name, operation.id, label, label.partition(" ")[2])
    )
