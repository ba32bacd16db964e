"""An applied configuration, ready for use. Versions are immutable, so each is built once."""

import hashlib
import json
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import Any

from audit import plain
from dispatch.config.document import Bundle, Config
from dispatch.config.policy import Budget, Rule
from dispatch.kinds import kind_of
from dispatch.kinds.base import Kind
from dispatch.models import CatalogVersion
from dispatch.values.names import portable_name
from dispatch.values.schemas import Schema, input_schema


def matches(name: str, patterns: Iterable[str] | None) -> bool:
    """No patterns at all match everything; an empty list matches nothing."""
    return patterns is None or any(fnmatchcase(name, pattern) for pattern in patterns)


def content_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Tool:
    def __init__(self, name: str, bundle: Bundle) -> None:
        self.name = name
        self.config = bundle.config.tools[name]
        self._bundle = bundle

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self.name, self._bundle)

    @cached_property
    def input(self) -> Schema:
        return input_schema(self.kind.input_schema())

    @cached_property
    def output(self) -> Schema | None:
        return None if self.config.output is None else Schema(self.config.output)

    @cached_property
    def version(self) -> str:
        # Only the keys that were set, so a release that adds a key leaves open approvals standing.
        return content_hash([self.config.model_dump(mode="json", exclude_unset=True), self.kind.bound()])

    @cached_property
    def rules(self) -> list[Rule]:
        return [rule for rule in self._bundle.config.rules if matches(self.name, rule.tools)]

    @cached_property
    def budgets(self) -> list[Budget]:
        return [budget for budget in self._bundle.config.budgets if matches(self.name, budget.tools)]

    @cached_property
    def can_be_held(self) -> bool:
        verdicts = {rule.then for rule in self.rules} | {budget.then for budget in self.budgets}
        return self.config.high_impact or "hold" in verdicts

    @property
    def binding(self) -> str:
        if not self.kind.inspects:
            return "arguments"
        return "atomic" if self.config.conditional else "rechecked"


class Catalog:
    def __init__(self, bundle: Bundle, *, id: int | None = None, hash: str = "") -> None:
        self.id = id
        self.hash = hash
        self.bundle = bundle
        self.config = bundle.config
        self.tools = {name: Tool(name, bundle) for name in bundle.config.tools}

    @cached_property
    def _aliases(self) -> dict[str, Tool]:
        return {portable_name(name): tool for name, tool in self.tools.items()}

    def find(self, name: str) -> Tool | None:
        """By its name, or by the alias that formats with stricter names are given."""
        return self.tools.get(name) or self._aliases.get(name)

    def in_toolset(self, tool: str, toolset: str) -> bool:
        return not toolset or matches(tool, self.config.toolsets.get(toolset, ()))


CURRENT_VERSION = "SELECT id FROM dispatch_catalogversion WHERE tenant_id = %s ORDER BY number DESC LIMIT 1"
EMPTY = Catalog(Bundle(config=Config(version=1)))


def current_version_id(tenant: str) -> int | None:
    return next((version_id for (version_id,) in plain.query(CURRENT_VERSION, tenant)), None)


def current_catalog(tenant: str) -> Catalog:
    return catalog_by_id(current_version_id(tenant))


@lru_cache(maxsize=64)
def catalog_by_id(version_id: int | None) -> Catalog:
    if version_id is None:
        return EMPTY
    version = CatalogVersion.objects.get(id=version_id)
    return Catalog(Bundle.model_validate_json(version.bundle), id=version.id, hash=version.hash)
