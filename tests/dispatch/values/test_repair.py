import pytest

from dispatch.values.repair import drop_optional_nulls, repair
from dispatch.values.schemas import input_schema
from tests.support.offline import outside_lines

pytestmark = pytest.mark.no_database

LINE = {"type": "object", "properties": {"count": {"type": "integer"}, "note": {"type": "string"}}}


def field(schema):
    return input_schema({"properties": {"x": schema}, "$defs": {"line": LINE}})


@pytest.mark.parametrize(
    ("schema", "sent", "meant"),
    [
        ({"type": "integer"}, "5", 5),
        ({"type": "number"}, "19.90", 19.9),
        ({"type": "boolean"}, "false", False),
        ({"type": "boolean"}, "True", True),
        ({"type": ["integer", "null"]}, "None", None),
        ({"type": "array"}, "['a', False,]", ["a", False]),
        ({"type": "array"}, '"[1]"', [1]),
        ({"enum": [1, 2]}, "2", 2),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "5", 5),
        ({"type": "array", "items": {"type": "integer"}}, '["1", 2]', [1, 2]),
        ({"$ref": "#/$defs/line"}, '{"count": "5", "note": "5"}', {"count": 5, "note": "5"}),
        ({"anyOf": [{"$ref": "#/$defs/line"}, {"type": "null"}]}, {"count": "5"}, {"count": 5}),
    ],
)
def test_a_string_is_read_as_the_json_that_the_schema_wants(schema, sent, meant):
    arguments = {"x": sent}
    repaired, notes = repair(arguments, field(schema))
    assert repr(repaired) == repr({"x": meant})
    assert notes[0].startswith("x")
    assert arguments == {"x": sent}


@pytest.mark.parametrize(
    ("schema", "sent"),
    [
        ({"type": "integer"}, "007"),
        ({"type": "integer"}, "5.5"),
        ({"type": "integer"}, "1,000"),
        ({"type": "integer"}, ""),
        ({"type": "integer"}, "true"),
        ({"type": "integer"}, "9007199254740993"),
        ({"type": "number"}, "NaN"),
        ({"type": "boolean"}, "1"),
        ({"enum": [1]}, "true"),
        ({"type": "string"}, 3),  # it may have been sent as 3.0
        ({"type": "array"}, "a"),
        ({"type": "array"}, "[" * 64 + "]" * 64),
        ({"type": "object"}, '{"a": 1, "a": 2}'),
        ({"type": ["string", "integer"]}, "5"),
    ],
)
def test_anything_that_needs_a_guess_or_is_already_valid_is_left_alone(schema, sent):
    assert repair({"x": sent}, field(schema)) == ({"x": sent}, [])


def test_only_a_null_that_stands_for_an_omitted_field_is_dropped():
    text = {"type": "string"}
    properties = {"needed": text, "optional": text, "clears": {"type": ["string", "null"]}}
    schema = input_schema(
        {
            "properties": properties | {"lines": {"items": LINE}, "tags": {"items": text}},
            "required": ["needed"],
        }
    )
    sent = {"needed": None, "optional": None, "clears": None, "lines": [{"note": None}], "tags": [None]}
    assert drop_optional_nulls(sent, schema) == (
        {"needed": None, "clears": None, "lines": [{}], "tags": [None]},
        ["optional: read null as left out", "lines[0].note: read null as left out"],
    )


def test_such_a_null_is_dropped_inside_a_union_too():
    card = {"properties": {"card": {"type": "string"}, "pin": {"type": "string"}}, "required": ["card"]}
    bank = {"properties": {"iban": {"type": "string"}, "bic": {"type": "string"}}, "required": ["iban"]}
    schema = field({"anyOf": [card, bank]})
    assert drop_optional_nulls({"x": {"iban": "1", "bic": None}}, schema)[0] == {"x": {"iban": "1"}}
    assert drop_optional_nulls({"x": {"iban": 1, "bic": None}}, schema)[1] == []


def test_repair_changes_no_recorded_call():
    for line in outside_lines("tool_calls.jsonl"):
        schemas = {tool["name"]: tool["input_schema"] for tool in line["tools"]}
        for call in line["calls"]:
            assert repair(call["arguments"], input_schema(schemas[call["name"]])) == (call["arguments"], [])
