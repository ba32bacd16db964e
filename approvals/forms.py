"""The form for editing a call's arguments, made from its tool's schema.

It only turns text back into values. Whether they are valid and allowed is for the pipeline to say.
"""

import json
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import QueryDict

from approvals.diffs import ABSENT, spell
from audit.templatetags.inert import inert_plain, is_unseen
from dispatch.values import strict

MOST_REFERENCES = 8
LONGEST_LINE = 80
LIMITS = {
    "minimum": "At least {}.",
    "maximum": "At most {}.",
    "maxLength": "At most {} characters.",
    "pattern": "Must match {}",
}


@dataclass(frozen=True)
class Slot:
    """One editable value."""

    path: tuple[str, ...]
    schema: dict[str, Any]
    value: Any
    required: bool
    hidden: bool  # it holds a redacted field, so the page must not carry it

    @property
    def choices(self) -> list[Any]:
        options = [True, False] if self.schema.get("type") == "boolean" else self.schema.get("enum", [])
        known = self.value is ABSENT or _json(self.value) in map(_json, options)
        return options if known and not self.hidden else []

    @property
    def is_text(self) -> bool:
        """Edited as it reads. All else is edited as JSON, where an invisible character is an escape."""
        if self.choices:
            return False
        if self.value is ABSENT:
            return self.schema.get("type") == "string"
        return isinstance(self.value, str) and not any(map(is_unseen, self.value.replace("\n", "")))

    @property
    def initial(self) -> str:
        if self.value is ABSENT or self.hidden:
            return ""
        return str(self.value) if self.is_text else _json(self.value)

    def read(self, typed: str) -> Any:
        typed = typed.replace("\r\n", "\n")
        if typed == self.initial:
            return self.value
        if self.is_text:
            return typed if typed or self.required else ABSENT
        return strict.parse(typed) if typed.strip() else ABSENT


class ArgumentsForm(forms.Form):
    def __init__(
        self,
        data: QueryDict | None,
        *,
        schema: dict[str, Any],
        arguments: dict[str, Any],
        masked: dict[str, Any],
    ) -> None:
        """`masked` is `arguments` as this reviewer may see them."""
        super().__init__(data)
        self.arguments = deepcopy(arguments)
        slots = _slots((), _resolve(schema, schema), schema, arguments, masked)
        self.slots = {f"field-{index}": slot for index, slot in enumerate(slots)}
        self.fields.update({name: _field(slot) for name, slot in self.slots.items()})

    def clean(self) -> None:
        for name, typed in list(self.cleaned_data.items()):
            try:
                _put(self.arguments, self.slots[name].path, self.slots[name].read(typed))
            except strict.StrictError as error:
                self.add_error(name, f"Write this as JSON. {error}")


def _json(value: Any) -> str:
    text = json.dumps(value, indent=2 if isinstance(value, dict | list) else None, ensure_ascii=False)
    return "".join(json.dumps(each)[1:-1] if each != "\n" and is_unseen(each) else each for each in text)


def _resolve(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    """See through a local reference, and through the `X or null` that generators write for an option."""
    for _ in range(MOST_REFERENCES):
        if not isinstance(schema, dict):
            return {}
        options = [each for each in schema.get("anyOf", []) if each != {"type": "null"}]
        if str(schema.get("$ref")).startswith("#/"):
            target: Any = root
            for step in schema["$ref"].split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
        elif len(options) == 1:
            target = options[0]
        else:
            return schema
        rest = {key: value for key, value in schema.items() if key not in ("$ref", "anyOf")}
        schema = target | rest if isinstance(target, dict) else rest
    return {}


def _slots(
    path: tuple[str, ...], schema: dict[str, Any], root: dict[str, Any], values: dict[str, Any], masked: Any
) -> Iterator[Slot]:
    properties = schema.get("properties", {})
    for key in properties | values:
        inner, value = _resolve(properties.get(key), root), values.get(key, ABSENT)
        seen = masked.get(key, ABSENT)
        if isinstance(value, dict) and isinstance(seen, dict) and inner.get("properties"):
            yield from _slots((*path, key), inner, root, value, seen)
        else:
            yield Slot((*path, key), inner, value, key in schema.get("required", []), hidden=seen != value)


def _field(slot: Slot) -> forms.Field:
    notes = [slot.schema.get("description", "")]
    notes += [words.format(slot.schema[key]) for key, words in LIMITS.items() if key in slot.schema]
    if not (slot.is_text or slot.choices or slot.schema.get("type") in ("integer", "number")):
        notes.append("Written as JSON.")
    if slot.hidden:
        notes.append("Redacted. Leave it empty to keep it, or type a new value.")
    return forms.CharField(
        label=inert_plain(spell(slot.path)) + ("" if slot.required else " (optional)"),
        help_text=inert_plain(" ".join(" ".join(notes).split())),
        initial=slot.initial,
        required=False,
        strip=False,
        widget=_widget(slot),
    )


def _widget(slot: Slot) -> forms.Widget:
    if slot.choices:
        options = [
            (_json(each), inert_plain(each) if isinstance(each, str) else _json(each))
            for each in slot.choices
        ]
        return forms.Select(choices=options if slot.required else [("", "Not given"), *options])
    attributes = {"class": "mono", "spellcheck": "false", "autocomplete": "off"}
    lines = slot.initial.count("\n") + len(slot.initial) // LONGEST_LINE
    if lines or slot.schema.get("type") in ("object", "array"):
        return forms.Textarea({**attributes, "rows": min(lines + 3, 20)})
    return forms.TextInput(attributes)


def _put(arguments: dict[str, Any], path: tuple[str, ...], value: Any) -> None:
    for step in path[:-1]:
        arguments = arguments[step]
    if value is ABSENT:
        arguments.pop(path[-1], None)
    else:
        arguments[path[-1]] = value
