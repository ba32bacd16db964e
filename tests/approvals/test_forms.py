import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.forms import ArgumentsForm

pytestmark = pytest.mark.no_database

SCHEMA = {
    "properties": {
        "code": {"type": "string"},
        "cents": {"type": "integer"},
        "rush": {"type": "boolean"},
        "size": {"anyOf": [{"enum": ["S", 5]}, {"type": "null"}]},
        "to": {"$ref": "#/$defs/Address"},
        "loop": {"$ref": "#/$defs/Loop"},
    },
    "required": ["code"],
    "$defs": {"Address": {"properties": {"city": {"type": "string"}}}, "Loop": {"$ref": "#/$defs/Loop"}},
}
ARGUMENTS = {"code": "007", "cents": 5, "to": {"city": "Oslo", "floor": 2}}


def submitted(typed, arguments=ARGUMENTS, masked=None):
    """The form as a browser sends it back, with `typed` in the fields of those labels."""
    given = {"schema": SCHEMA, "arguments": arguments, "masked": masked or arguments}
    data = {
        field.name: typed.get(field.label.removesuffix(" (optional)"), field.initial).replace("\n", "\r\n")
        for field in ArgumentsForm(None, **given)
    }
    form = ArgumentsForm(data, **given)
    form.is_valid()
    return form


def test_each_value_keeps_its_type():
    form = submitted({"code": "42", "cents": "7", "rush": "true", "size": "5", "to.city": " Rome\nWest"})
    assert json.dumps(form.arguments) == json.dumps(
        {"code": "42", "cents": 7, "to": {"city": " Rome\nWest", "floor": 2}, "rush": True, "size": 5}
    )


def test_emptying_a_field_leaves_it_out_unless_it_is_required_text():
    assert submitted({"code": "", "cents": "", "to.city": ""}).arguments == {"code": "", "to": {"floor": 2}}


@pytest.mark.parametrize("typed", ["five", "NaN", "1e999", '{"a": 1, "a": 2}'])
def test_what_is_not_strict_json_is_an_error_on_its_field(typed):
    assert list(submitted({"cents": typed}).errors) == ["field-1"]


def test_a_redacted_value_is_kept_without_being_sent_to_the_browser():
    form = submitted({"cents": "6"}, masked=ARGUMENTS | {"code": "[REDACTED:field]"})
    assert "007" not in form.as_div()
    assert form.arguments["code"] == "007"


def test_an_invisible_character_is_an_escape_that_can_be_deleted():
    form = submitted({"code": '"ab"'}, {"code": "a\u200bb"})
    assert (form["field-0"].initial, form.arguments) == ('"a\\u200bb"', {"code": "ab"})


values = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


@given(st.dictionaries(st.sampled_from([*SCHEMA["properties"], "other"]), values))
def test_a_form_that_is_not_touched_changes_nothing(arguments):
    form = submitted({}, arguments)
    assert not form.errors
    assert json.dumps(form.arguments, sort_keys=True) == json.dumps(arguments, sort_keys=True)
