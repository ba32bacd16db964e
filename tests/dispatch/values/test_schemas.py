import socket

import pytest

from dispatch.values import dialects
from dispatch.values.schemas import Schema, SchemaError, input_schema
from dispatch.values.strict import read_arguments
from tests.support.offline import outside_lines

pytestmark = pytest.mark.no_database

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"


def test_the_json_schema_test_suite():
    wrong, count = [], 0
    for group in outside_lines("json_schema_suite.jsonl"):
        document = group["schema"] if isinstance(group["schema"], dict) else {"allOf": [group["schema"]]}
        schema = Schema({"$schema": DRAFT_7 if group["draft"] == "draft7" else DRAFT_2020, **document})
        count += len(group["tests"])
        wrong += [
            (group["description"], t) for t in group["tests"] if bool(schema.errors(t["data"])) == t["valid"]
        ]
    assert (wrong, count) == ([], 1549)


def test_every_recorded_call_gets_its_recorded_verdict():
    verdicts = []
    for line in outside_lines("tool_calls.jsonl"):
        schemas = {tool["name"]: input_schema(tool["input_schema"]) for tool in line["tools"]}
        for call in line["calls"]:
            verdicts.append(not schemas[call["name"]].errors(read_arguments(call["arguments"])))
            assert verdicts[-1] == call["valid"], line["id"]
    assert (len(verdicts), verdicts.count(False)) == (873, 11)


@pytest.mark.parametrize(
    ("pattern", "text", "fits"),
    [
        ("^[A-Z]+$", "ABC\n", False),
        (r"^\d+$", "\u0661\u0662", False),
        (r"^\w+$", "é", False),
        (r"^[\w-.]+-\d\-\d$", "a-b.c-1-2", True),
        (r"^[+-\d]+$", ",", False),
        ("^a[^]b$", "a\nb", True),
        (r"^\p{Letter}+$", "é", True),
        (r"^(?<year>\d{4})$", "2026", True),
        (r"^(?!\.)(?!.*\.\.)[a-z.]+$", "a.b", True),
        (r"^(?!\.)(?!.*\.\.)[a-z.]+$", "a..b", False),
        ("^(a+)+$", "a" * 5000 + "!", False),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("dialect", [DRAFT_2019, DRAFT_2020])
def test_patterns_follow_ecma_262_wherever_they_stand(dialect, pattern, text, fits):
    for document, value in [
        ({"pattern": pattern}, text),
        ({"propertyNames": {"pattern": pattern}}, {text: 1}),
        ({"patternProperties": {pattern: True}, "additionalProperties": False}, {text: 1}),
        ({"allOf": [{"patternProperties": {pattern: True}}], "unevaluatedProperties": False}, {text: 1}),
        ({"pattern": pattern, "items": {"$ref": "#"}}, [text]),
        ({"items": {"$id": "inner", "$schema": DRAFT_7, "pattern": pattern}}, [text]),
    ]:
        assert (not Schema({"$schema": dialect, **document}).errors(value)) == fits, document
    assert bool(Schema({"patternProperties": {pattern: False}}).errors({text: 1})) == fits
    assert (not input_schema({"patternProperties": {pattern: {}}}).errors({text: 1})) == fits


@pytest.mark.parametrize("text", ["a" * 60 + "!", "b" * 20_000], ids=["steps", "length"])
def test_a_pattern_that_cannot_be_decided_refuses_even_under_not(text):
    (error,) = Schema({"not": {"pattern": r"^((a|aa)+)+\1(?=b)$"}}).errors(text)
    assert "was not accepted" in error


def test_unions_in_a_recursive_schema_cannot_take_for_ever(monkeypatch):
    monkeypatch.setattr(dialects, "MOST_CPU_SECONDS", 0.05)
    form = {"type": "array", "items": {"$ref": "#"}}
    value = 1
    for _ in range(50):
        value = [value]
    assert "takes too long" in Schema({"anyOf": [form, dict(form)]}).errors(value)[0]


def test_many_objects_are_checked_for_repeats_at_once():
    schema, items = Schema({"uniqueItems": True}), [{"n": n} for n in range(30_000)]
    assert schema.errors(items) == []
    assert schema.errors([*items, {"n": 7.0}]) == ["the top level: must not repeat an item"]


def test_a_keyword_that_takes_quadratic_time_is_given_only_short_arrays():
    assert (
        "at most 10000 items" in Schema({"items": True, "unevaluatedItems": False}).errors([1] * 400_000)[0]
    )


def test_multiples_are_decimal():
    schema = Schema({"multipleOf": 0.01})
    assert [bool(schema.errors(price)) for price in (19.99, 0.07, 19.995)] == [False, False, True]


def test_a_schema_is_read_in_its_own_dialect():
    assert Schema({"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True}).errors(1) == [
        "the top level: must be more than 1"
    ]
    assert Schema(
        {"$schema": "https://json-schema.org/draft-07/schema", "items": [{"type": "string"}]}
    ).errors([1])


def test_a_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/schema"
        for document in ({"properties": {"a": {"$ref": address}}}, {"$schema": address}):
            with pytest.raises(SchemaError, match=address):
                Schema(document)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("document", "said"),
    [
        ({"properties": {"a": {"type": "strng"}}}, "properties.a.type"),
        ({"properties": {"a": {"pattern": "("}}}, "not an ECMA-262"),
        ({"patternProperties": {"[": {}}}, "not an ECMA-262"),
        ({"properties": {"a": {"$ref": "#/$defs/gone"}}}, "/\\$defs/gone"),
        ({"allOf": [{"$ref": "#"}]}, "leads back to itself"),
        ({"$ref": "#/elsewhere/a", "elsewhere": {"a": {"required": 5}}}, "required"),
        ({"$ref": "#/required/0", "required": ["a"]}, "not a schema"),
        ({"type": "array"}, "must be object"),
    ],
)
def test_a_schema_that_would_fail_later_is_refused_at_once(document, said):
    with pytest.raises(SchemaError, match=said):
        input_schema(document)


A, B = {"properties": {"a": {"type": "integer"}}}, {"properties": {"b": {"type": "integer"}}}


@pytest.mark.parametrize(
    "document",
    [
        {"properties": A["properties"] | B["properties"]},
        {"allOf": [A, B]},
        {"anyOf": [A, B]},
        {"$ref": "#/$defs/a", "$defs": {"a": A}, **B},
        {"$schema": DRAFT_7, "$ref": "#/definitions/both", "definitions": {"both": {"allOf": [A, B]}}},
        {"patternProperties": {"^[ab]$": {"type": "integer"}}},
        {**A, "if": {"required": ["a"]}, "then": B},
        {**A, "dependentSchemas": {"a": B}},
    ],
)
def test_the_top_level_is_closed_however_the_schema_is_composed(document):
    schema = input_schema(document)
    assert schema.errors({"a": 1, "b": 2}) == []
    assert [error.split(";")[0] for error in schema.errors({"a": 1, "is_admin": True})] == [
        "is_admin: is not a known field"
    ]
    # A field must not pass unchecked because the form that describes it did not apply.
    assert schema.errors({"a": 1, "b": "anything"})


@pytest.mark.parametrize(
    "document",
    [
        {"additionalProperties": True},
        {"unevaluatedProperties": {"type": "integer"}},
        {"allOf": [{"additionalProperties": {"type": "integer"}}]},
        {"required": ["extra"]},
    ],
)
def test_a_schema_can_open_its_top_level(document):
    assert input_schema(document).errors({"extra": 1}) == []


def test_only_the_top_level_is_closed():
    assert input_schema({"properties": {"child": {"$ref": "#"}}}).errors({"child": {"extra": 1}}) == []


def test_errors_say_what_to_fix():
    card = {"type": "object", "properties": {"kind": {"const": "card"}, "last4": {"type": "string"}}}
    bank = {"type": "object", "properties": {"kind": {"const": "bank"}}, "required": ["iban"]}
    schema = input_schema(
        {
            "properties": {
                "order": {"type": "string"},
                "cents": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
                "lines": {"items": {"properties": {"size": {"enum": ["S", "M"]}}}},
                "to": {"oneOf": [card, bank]},
            },
            "required": ["order"],
        }
    )
    assert schema.errors(
        {"ordr": "A", "cents": "x", "lines": [{"size": "XL"}], "to": {"kind": "card", "last4": 1}}
    ) == [
        "ordr: is not a known field; did you mean order?",
        "cents: must be of type integer or null, not a string",
        'lines[0].size: must be one of ["S","M"]',
        "to.last4: must be of type string, not an integer",
        "order: is required",
    ]


@pytest.mark.parametrize(
    "demand",
    [
        {"type": "integer"},
        {"maxLength": 3},
        {"pattern": "^x$"},
        {"enum": [1]},
        {"not": {}},
        False,
        {"oneOf": [{}, {}]},
    ],
)
def test_errors_never_quote_a_value_and_stay_short(demand):
    errors = input_schema({"additionalProperties": demand}).errors(
        {f"{n}" * 9000: "hunter2" * 9000 for n in range(30)}
    )
    assert len(errors) == 11
    assert "hunter2" not in str(errors)
    assert len(str(errors)) < 2500
