"""An applied configuration, ready for use. Versions are immutable, so each is built once."""

import hashlib
import json
from functools import lru_cache
from typing import Any

from dispatch.catalog.kind import Kind
from dispatch.catalog.registry import kind_of
from dispatch.catalog.schema.document import Bundle, Config
from dispatch.models import CatalogVersion
from dispatch.policy.facts import UNTRUSTED, ToolFacts
from dispatch.policy.rules import Rules, matches
from dispatch.policy.terms import Budget, Rule
from dispatch.values.names import portable_name
from dispatch.values.schemas import InputSchema, Schema, input_schema
from secondkey_common import plain_sql
from secondkey_common.caching import cached_property


def content_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


class Tool:
    def __init__(self, name: str, catalog: "Catalog") -> None:
        self.name = name
        self.catalog = catalog
        self.config = catalog.config.tools[name]
        self.facts = ToolFacts(
            name=name,
            effect=self.config.effect,
            high_impact=self.config.high_impact,
            sensitive=list(self.config.sensitive),
        )

    @cached_property
    def kind(self) -> Kind:
        return kind_of(self.name, self.catalog.bundle)

    @cached_property
    def input(self) -> InputSchema:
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
        return [rule for rule in self.catalog.config.rules if matches(self.name, rule.tools)]

    @cached_property
    def budgets(self) -> list[Budget]:
        return [budget for budget in self.catalog.config.budgets if matches(self.name, budget.tools)]

    @cached_property
    def policy(self) -> Rules:
        toolsets = frozenset(
            name for name in self.catalog.config.toolsets if self.catalog.in_toolset(self.name, name)
        )
        observe = self.catalog.config.observe
        return Rules(self.rules, self.budgets, self.config.authorize, self.kind.inspects, toolsets, observe)

    @cached_property
    def can_be_held(self) -> bool:
        verdicts = {rule.then for rule in self.rules} | {budget.then for budget in self.budgets}
        return self.config.high_impact or "hold" in verdicts

    @property
    def is_hook(self) -> bool:
        """Its calls are a coding agent's own, put to the gateway by a hook that can only say yes or no."""
        return self.config.external == "hook"

    @property
    def binding(self) -> str:
        return self.kind.binding()


class Catalog:
    def __init__(self, bundle: Bundle, *, id: int | None = None, hash: str = "") -> None:
        self.id = id
        self.hash = hash
        self.bundle = bundle
        self.config = bundle.config
        self.tools = {name: Tool(name, self) for name in bundle.config.tools}

    @cached_property
    def _aliases(self) -> dict[str, Tool]:
        return {portable_name(name): tool for name, tool in self.tools.items()}

    @cached_property
    def secret_attributes(self) -> set[tuple[str, ...]]:
        """The parts of a principal that any tool sends as a credential. Every call carries them."""
        return {
            path
            for tool in self.tools.values()
            for path in tool.kind.secret_paths()
            if path[0] == "principal"
        }

    @cached_property
    def keeps_ledger(self) -> bool:
        return any(UNTRUSTED in tool.labels for tool in self.config.tools.values())

    def find(self, name: str) -> Tool | None:
        """By its name, or by the alias that formats with stricter names are given."""
        return self.tools.get(name) or self._aliases.get(name)

    def in_toolset(self, tool: str, toolset: str) -> bool:
        return not toolset or matches(tool, self.config.toolsets.get(toolset, ()))


CURRENT_VERSION = "SELECT id FROM dispatch_catalogversion WHERE tenant_id = %s ORDER BY number DESC LIMIT 1"
EMPTY = Catalog(Bundle(config=Config(version=1)))


def current_version_id(tenant: str) -> int | None:
    return next((version_id for (version_id,) in plain_sql.query(CURRENT_VERSION, tenant)), None)


def current_catalog(tenant: str) -> Catalog:
    return catalog_by_id(current_version_id(tenant))


@lru_cache(maxsize=64)
def catalog_by_id(version_id: int | None) -> Catalog:
    if version_id is None:
        return EMPTY
    version = CatalogVersion.objects.get(id=version_id)
    return Catalog(Bundle.model_validate_json(version.bundle), id=version.id, hash=version.hash)
