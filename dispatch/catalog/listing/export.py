"""A tool's input schema as providers take it: no $ref, a plain object on top, and of bounded size."""

import re
from functools import lru_cache
from typing import Any

from dispatch.catalog.listing.inlining import Inliner, both, opened
from dispatch.catalog.listing.trimming import within
from dispatch.catalog.schema.tools import MAX_SCHEMA
from dispatch.policy.facts import Json
from dispatch.values.schemas import InputSchema, Schema
from dispatch.values.strict import compact
from dispatch.values.subschemas import IN_PLACE, map_subschemas

# Lookaround, named groups, backreferences, escapes such as \p{L}, and what only JavaScript takes in a class.
_PIECE = re.compile(
    r"(?P<refused>\(\?(?!:)|\\(?![bBdDfnrsStuvwWx])[A-Za-z1-9]|\\u\{|\[\^?\]|\\[dswDSW]-(?=[^\[\]]+\]))|\\.",
    re.DOTALL,
)
_REPETITIONS = ("minLength", "maxLength", "minItems", "maxItems")
MOST_REPETITIONS = 2000


@lru_cache(maxsize=10_000)
def exported(schema: InputSchema, most_bytes: int = MAX_SCHEMA, *, for_grammars: bool = False) -> Json:
    """Shared between requests: do not change it. `for_grammars`: it may go to a server like llama.cpp."""
    top = _flattened(Inliner(schema.aliases).inline(schema.validator))
    others = top.pop("unevaluatedProperties", False)
    top.setdefault("additionalProperties", others)
    return _portable(within(top, most_bytes), for_grammars)


def exported_output(schema: Schema, most_bytes: int = MAX_SCHEMA) -> Json:
    return _portable(within(Inliner({}).inline(schema.validator), most_bytes), for_grammars=True)


def _portable(schema: Json, for_grammars: bool) -> Json:
    """Without what would make a provider refuse the whole request."""
    kept = map_subschemas(schema, lambda held: _portable(held, for_grammars))
    if _is_refused(kept.get("pattern", "")):
        del kept["pattern"]
    if told := {name: kept.pop(name) for name in list(kept) if _only_as_text(name, kept[name], for_grammars)}:
        kept["description"] = f"{kept.get('description', '')} {compact(told)}".strip()
    # llama.cpp refuses `true` and `false` as schemas.
    if "properties" in kept:
        fields = kept["properties"].items()
        kept["properties"] = {
            name: {} if held is True else held for name, held in fields if held is not False
        }
    if kept.get("items") is True:
        kept["items"] = {}
    if any(map(_is_refused, kept.get("patternProperties", ()))):
        del kept["patternProperties"]
        kept["additionalProperties"] = True
    # Where a looser part would make the whole stricter, that goes too.
    changed = {keyword for keyword in schema if kept.get(keyword) != schema[keyword]}
    for keywords in ({"not"}, {"if", "then", "else"}, {"contains", "minContains", "maxContains"}):
        if changed & keywords - {"then", "else"}:
            kept = {keyword: held for keyword, held in kept.items() if keyword not in keywords}
    if "oneOf" in changed:
        kept.setdefault("anyOf", kept.pop("oneOf"))
    return kept


def _only_as_text(keyword: str, value: Any, for_grammars: bool) -> bool:
    """llama.cpp refuses a pattern with no anchors. Over the others it drops the grammar of every tool."""
    if keyword == "pattern":
        is_anchored = value.startswith("^") and value.endswith("$")
        return not is_anchored or (for_grammars and "\\" in value)
    return for_grammars and keyword in _REPETITIONS and value >= MOST_REPETITIONS


def _is_refused(pattern: str) -> bool:
    return any(found["refused"] for found in _PIECE.finditer(pattern))


def _flattened(schema: Any) -> Json:
    """Providers refuse a union or an intersection at the top, so its fields are gathered into one object."""
    schema = opened(schema) if isinstance(schema, dict) else {}
    top = {name: value for name, value in schema.items() if name not in (*IN_PLACE, "enum", "const")}
    top |= {"type": "object", "properties": dict(schema.get("properties", {}))}
    for name in top.get("required", ()):
        top["properties"].setdefault(name, {})
    for part in map(_flattened, schema.get("allOf", ())):
        _gather(top, [part], part.get("required", []))
    for union in ("anyOf", "oneOf"):
        if forms := [_flattened(form) for form in schema.get(union, ())]:
            needs = [form.get("required", []) for form in forms]
            _gather(top, forms, [name for name in needs[0] if all(name in each for each in needs)])
            choices = list(dict.fromkeys(" + ".join(each) for each in needs))
            if all(choices) and len(choices) > 1:
                top["description"] = (
                    f"{top.get('description', '')} Give one of: {'; '.join(choices)}.".strip()
                )
    conditional = [schema.get("if"), schema.get("then"), schema.get("else")]
    for part in filter(None, (*conditional, *schema.get("dependentSchemas", {}).values())):
        top["properties"] |= _flattened(part)["properties"] | top["properties"]
    return top


def _gather(top: Json, forms: list[Json], required: list[str]) -> None:
    choices: dict[str, list[Any]] = {}
    for form in forms:
        for name, schema in form["properties"].items():
            if schema not in choices.setdefault(name, []):
                choices[name].append(schema)
        if patterns := form.get("patternProperties"):
            top["patternProperties"] = patterns | top.get("patternProperties", {})
        others = form.get("additionalProperties", form.get("unevaluatedProperties", False))
        if others is not False:
            top.setdefault("additionalProperties", others)
    for name, schemas in choices.items():
        schema = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
        known = top["properties"].setdefault(name, schema)
        if isinstance(known, dict) and isinstance(schema, dict):
            top["properties"][name] = both(opened(schema), opened(known))
    if required:
        top["required"] = list(dict.fromkeys((*top.get("required", ()), *required)))
