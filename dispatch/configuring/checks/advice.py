"""What `apply` accepts but points out: weak contracts, idle policy, and what tools cost in a prompt."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from dispatch.catalog.in_force import Catalog, Tool
from dispatch.catalog.listing.export import exported
from dispatch.catalog.problems import Place, Problem, some, warning
from dispatch.policy.cel.expressions import expression
from dispatch.values.strict import compact
from dispatch.values.units import BYTES_PER_TOKEN

# Argument names, in snake case, that let a model say who it is or what it may do.
AUTHORITY = re.compile(
    r"(is_)?(admin|superuser|root|staff|approved|authorized)|(user|tenant|principal|actor|owner|customer)_id"
    r"|(user_)?roles?|permissions?|tenant|sudo|as_user|on_behalf_of|(skip|bypass)_(auth|approval|check)\w*"
)
RAW_CODE = re.compile(r"(\w+_)?(sql|shell|bash|cmd|command|script)(_(query|statement|text|line|command))?")
DESCRIBES_CODE = re.compile(r"\b(sql (query|statement)|raw sql|shell command)", re.IGNORECASE)
BOUNDED_FORMATS = ("date", "date-time", "time", "duration", "uuid", "ipv4", "ipv6")
_CHOICES = ("anyOf", "oneOf", "allOf")


@dataclass(frozen=True)
class PromptCost:
    toolset: str  # empty for the whole catalog
    tools: int
    tokens: int


def prompt_costs(catalog: Catalog) -> list[PromptCost]:
    """An estimate from the size of each definition: tokenizers differ, and none is at hand."""
    sizes = {name: _definition_bytes(tool) for name, tool in catalog.tools.items()}
    costs = []
    for toolset in ("", *catalog.config.toolsets):
        chosen = [size for name, size in sizes.items() if catalog.in_toolset(name, toolset)]
        costs.append(PromptCost(toolset, len(chosen), math.ceil(sum(chosen) / BYTES_PER_TOKEN)))
    return costs


def advice(catalog: Catalog) -> Iterator[Problem]:
    for name, tool in catalog.tools.items():
        yield from _weak_contract(tool, ("tools", name))
    unreachable = [
        name
        for name, tool in catalog.tools.items()
        if not any(rule.then == "allow" and not rule.shadow for rule in tool.rules)
    ]
    if unreachable:
        yield warning(("rules",), f"no rule allows {some(unreachable)}, so no agent can call that")


def _definition_bytes(tool: Tool) -> int:
    schema = exported(tool.input, tool.config.max_schema)
    definition = {"name": tool.name, "description": tool.kind.description(), "input": schema}
    return len(compact(definition).encode(errors="replace"))


def _weak_contract(tool: Tool, place: Place) -> Iterator[Problem]:
    if not tool.kind.description().strip():
        yield warning(place, "it has no description, so a model must guess when to use it")
    if tool.is_hook or tool.kind.input_schema() is not tool.config.input:  # the hook's or the gateway's own
        return
    arguments = list(_arguments(tool.kind.input_schema(), ""))
    found = {
        "unbounded text in {}; add maxLength, an enum or a pattern": [
            path
            for path, schema in arguments
            # Others' schemas are not the operator's to mend, and nearly all would be named.
            if _is_free_text(schema) and "maxLength" not in schema and "input" in tool.kind.own_schemas()
        ],
        "the model chooses {}; take identity and rights from the principal, or check them with authorize": [
            path for path, _ in arguments if AUTHORITY.fullmatch(_last_name(path)) and not _guards(tool, path)
        ],
        "{} looks like raw SQL or shell, which no rule can judge; offer narrower tools, or hold every call": [
            path for path, schema in arguments if _is_code(path, schema) and not tool.config.high_impact
        ],
    }
    for message, paths in found.items():
        if paths:
            yield warning((*place, "input"), message.format(some(dict.fromkeys(paths))))


def _arguments(schema: Any, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    if not isinstance(schema, dict):
        return
    if path:
        yield path, schema
    for keyword in ("properties", "$defs", "definitions"):
        for name, inner in schema[keyword].items() if isinstance(schema.get(keyword), dict) else ():
            yield from _arguments(inner, f"{path}.{name}" if path else name)
    yield from _arguments(schema.get("items"), f"{path}[]")
    for keyword in _CHOICES:
        for option in schema.get(keyword, ()):
            yield from _arguments(option, path)


def _last_name(path: str) -> str:
    name = path.rpartition(".")[2].removesuffix("[]").replace("-", "_")
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()


def _is_free_text(schema: dict[str, Any]) -> bool:
    declared = schema.get("type")
    is_text = declared == "string" or (isinstance(declared, list) and "string" in declared)
    limited = schema.keys() & {"enum", "const", "pattern"} or schema.get("format") in BOUNDED_FORMATS
    return is_text and not limited


def _is_code(path: str, schema: dict[str, Any]) -> bool:
    named = RAW_CODE.fullmatch(_last_name(path)) or DESCRIBES_CODE.search(str(schema.get("description")))
    return bool(named) and _is_free_text(schema)


def _guards(tool: Tool, path: str) -> bool:
    source = tool.config.authorize
    return source is not None and ("args", *path.split(".")) in expression(source).syntax.reads
