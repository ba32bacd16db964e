"""The form for editing a call's arguments, made from its tool's schema.

It only turns text back into values. Whether they are valid and allowed is for the pipeline to say.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import QueryDict

from approvals.diffs import ABSENT, spell
from dispatch.values import strict
from dispatch.values.money import Money, is_currency
from dispatch.values.patterns import Undecided
from dispatch.values.schemas import MONEY, MOST_ERRORS, InputSchema
from secondkey_common.templatetags.inert import inert_plain
from secondkey_common.unseen import unseen_in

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
        return isinstance(self.value, str) and not unseen_in(self.value.replace("\n", " "))

    @property
    def currency(self) -> str:
        mark, is_whole = self.schema.get(MONEY), self.value is ABSENT or type(self.value) is int
        return str(mark).upper() if is_currency(mark) and is_whole and not self.choices else ""

    def limit(self, keyword: str) -> object:
        value = self.schema[keyword]
        return Money(value, self.currency) if self.currency and type(value) is int else value

    @property
    def initial(self) -> str:
        if self.value is ABSENT or self.hidden:
            return ""
        if self.currency:
            return Money(self.value, self.currency).plain
        return str(self.value) if self.is_text else _json(self.value)

    def read(self, typed: str) -> Any:
        typed = typed.replace("\r\n", "\n")
        if typed == self.initial:
            return self.value
        if self.is_text:
            return typed if typed or self.required else ABSENT
        if not typed.strip():
            return ABSENT
        return Money.parse(typed, self.currency).minor_units if self.currency else strict.parse(typed)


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
            except ValueError as error:
                self.add_error(name, str(error))

    def check_against(self, schema: InputSchema) -> None:
        """So that each fault stands beside its field. The pipeline checks again."""
        with suppress(Undecided):
            for fault in schema.faults(self.arguments, MOST_ERRORS):
                within = (
                    name for name, slot in self.slots.items() if fault.path[: len(slot.path)] == slot.path
                )
                name = next(within, None)
                if name and self.slots[name].hidden:
                    self.add_error(name, "This does not fit the tool's schema.")
                elif name and self.slots[name].currency and fault.keyword in ("minimum", "maximum"):
                    self.add_error(
                        name, LIMITS[fault.keyword].format(Money(fault.expected, self.slots[name].currency))
                    )
                else:
                    self.add_error(name, inert_plain(fault))

    def refuse(self, reason: str) -> None:
        """Beside the field that was changed, if there is only one."""
        changed = [
            name for name, slot in self.slots.items() if slot.read(self.data.get(name, "")) is not slot.value
        ]
        self.add_error(changed[0] if len(changed) == 1 else None, inert_plain(reason))


def _json(value: Any) -> str:
    text = json.dumps(value, indent=2 if isinstance(value, dict | list) else None, ensure_ascii=False)
    unseen = unseen_in(text.replace("\n", " "))
    return "".join(json.dumps(each)[1:-1] if at in unseen else each for at, each in enumerate(text))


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
    # A description of money may speak of cents, which is not how it is typed here.
    notes = [
        f"Such as {Money(125_050, slot.currency).plain}."
        if slot.currency
        else slot.schema.get("description", "")
    ]
    notes += [words.format(slot.limit(key)) for key, words in LIMITS.items() if key in slot.schema]
    if not (slot.is_text or slot.choices or slot.schema.get("type") in ("integer", "number")):
        notes.append("Written as JSON.")
    if slot.hidden:
        notes.append("Redacted. Leave it empty to keep it, or type a new value.")
    return forms.CharField(
        label=inert_plain(spell(slot.path))
        + (f", in {slot.currency}" if slot.currency else "")
        + ("" if slot.required else " (optional)"),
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
    if slot.currency:
        return forms.TextInput({**attributes, "inputmode": "decimal"})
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
