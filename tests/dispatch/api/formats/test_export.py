import json
import re

import jsonschema_rs
import pytest

from dispatch.api.formats import FORMATS
from dispatch.api.formats.strictness import for_anthropic, for_openai
from dispatch.catalog.listing.export import exported
from dispatch.values.names import portable_name, renamed
from dispatch.values.repair import drop_optional_nulls
from dispatch.values.schemas import Schema, input_schema
from dispatch.values.subschemas import subschemas
from tests.support.offline import catalog_of, outside_lines, tool_of

pytestmark = pytest.mark.no_database

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def export(document):
    return exported(input_schema(document))


def parts(schema):
    return [schema, *(part for held in subschemas(schema) for part in parts(held))]


def test_references_are_inlined_and_data_that_looks_like_one_is_not():
    document = {
        "$defs": {"id": {**TEXT, "description": "An id."}},
        "properties": {
            "id": {"$ref": "#/$defs/id", "description": "The order."},
            "link": {"const": {"$ref": "x"}},
        },
    }
    assert export(document) == {
        "type": "object",
        "properties": {"id": {**TEXT, "description": "The order."}, "link": {"const": {"$ref": "x"}}},
        "additionalProperties": False,
    }


def test_what_stands_beside_a_reference_is_merged_unless_it_disagrees():
    defs = {"short": {**TEXT, "maxLength": 9}}
    fields = {"a": {"$ref": "#/$defs/short", "minLength": 1}, "b": {"$ref": "#/$defs/short", "maxLength": 20}}
    assert export({"$defs": defs, "properties": fields})["properties"] == {
        "a": {**TEXT, "maxLength": 9, "minLength": 1},
        "b": {"maxLength": 20, "allOf": [defs["short"]]},
    }


def test_an_open_top_level_stays_open():
    assert export({"allOf": [{"additionalProperties": NUMBER}]})["additionalProperties"] == NUMBER


def test_a_recursive_shape_is_shown_inside_itself_once():
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}}
    schema = export({"$defs": {"node": node}, "properties": {"first": {"$ref": "#/$defs/node"}}})
    assert schema["properties"]["first"]["properties"]["next"]["properties"]["next"] == {
        "type": "object",
        "description": "The same shape as earlier in this schema.",
    }


def test_references_that_fan_out_do_not_explode():
    levels = {
        f"n{n}": {"properties": {side: {"$ref": f"#/$defs/n{n + 1}"} for side in "ab"}} for n in range(40)
    }
    assert len(json.dumps(export({"$defs": levels | {"n40": TEXT}, "$ref": "#/$defs/n0"}))) < 100_000


def test_a_union_at_the_top_becomes_one_object():
    forms = [
        {"properties": {"shop": TEXT, "email": TEXT}, "required": ["shop", "email"]},
        {"properties": {"shop": NUMBER, "phone": TEXT}, "required": ["shop", "phone"]},
    ]
    assert export({"oneOf": forms}) == {
        "type": "object",
        "description": "Give one of: shop + email; shop + phone.",
        "properties": {"shop": {"anyOf": [TEXT, NUMBER]}, "email": TEXT, "phone": TEXT},
        "required": ["shop"],
        "additionalProperties": False,
    }


def test_older_dialects_are_translated():
    properties = {
        "pair": {"items": [TEXT], "additionalItems": False},
        "n": {"minimum": 0, "exclusiveMinimum": True},
    }
    schema = export({"$schema": "http://json-schema.org/draft-04/schema#", "properties": properties})
    assert schema["properties"] == {
        "pair": {"prefixItems": [TEXT], "items": False},
        "n": {"exclusiveMinimum": 0},
    }


@pytest.mark.parametrize("most_bytes", [8000, 250, 1])
def test_an_export_of_any_schema_in_the_test_suite_accepts_what_the_schema_does(most_bytes):
    accepted = 0
    for group in outside_lines("json_schema_suite.jsonl"):
        document = group["schema"]
        if not isinstance(document, dict) or document.get("type", "object") != "object":
            continue
        if group["draft"] == "draft7":
            document = {"$schema": "http://json-schema.org/draft-07/schema#", **document}
        schema = input_schema(document)
        copy = Schema(exported(schema, most_bytes))
        for data in (test["data"] for test in group["tests"] if not schema.errors(test["data"])):
            accepted += 1
            assert copy.errors(renamed(data, schema.aliases)) == [], (group["description"], data)
    assert accepted > 100


def test_under_openais_strict_mode_an_optional_field_is_sent_as_null_and_then_dropped():
    line = {"type": "object", "properties": {"note": {**TEXT, "maxLength": 9}}}
    schema = input_schema(
        {"properties": {"size": {**TEXT, "enum": ["S"]}, "line": line}, "required": ["line"]}
    )
    strict, sent = for_openai(exported(schema)), {"size": None, "line": {"note": None}}
    assert Schema(strict).errors(sent) == []
    assert Schema(strict).errors({"line": {}}) == ["line.note: is required", "size: is required"]
    assert strict["properties"]["line"]["properties"]["note"]["description"] == '{"maxLength":9}'
    assert drop_optional_nulls(sent, schema)[0] == {"line": {}}


@pytest.mark.parametrize("field", [{"type": "object"}, {}, {"type": ["string", "null"]}])
def test_a_schema_that_strict_mode_would_change_the_meaning_of_is_not_strict(field):
    assert for_openai(export({"properties": {"x": field}})) is None


def test_anthropics_limits_for_a_request_are_kept():
    plain = export({"properties": {"a": TEXT}, "required": ["a"]})
    loose = export({"properties": dict.fromkeys("abcdefghij", TEXT)})
    assert sum(map(bool, for_anthropic([plain] * 30))) == 20
    assert list(map(bool, for_anthropic([loose, loose, loose, plain]))) == [True, True, False, True]


@pytest.mark.parametrize("name", ["a.b", "9lives", "x" * 100, "wait", "搜索"])
def test_a_name_that_some_provider_refuses_gets_an_alias_that_leads_back(name):
    catalog = catalog_of({"a_b": {}}) if not name.isascii() else catalog_of({name: {}, "a_b": {}})
    alias = portable_name(name)
    assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", alias)
    assert alias not in (name, "a_b")
    assert catalog.find(alias) is catalog.tools.get(name)


def test_every_real_mcp_schema_is_exported_validly():
    lines = outside_lines("mcp_tools.jsonl")
    tools = list(
        catalog_of({f"t{n}": {"input": line["inputSchema"]} for n, line in enumerate(lines)}).tools.values()
    )
    plain = [tool["inputSchema"] for tool in FORMATS["mcp"].tools(tools)]
    strict = [
        tool["parameters"] for tool in FORMATS["openai-responses"].tools(tools, strict=True) if tool["strict"]
    ]
    assert len(plain) == 335
    assert len(strict) > 280
    for schema in (*plain, *strict):
        jsonschema_rs.meta.validate(schema)
        assert schema["type"] == "object"
        assert not {"anyOf", "oneOf", "allOf"} & schema.keys()
        assert not any({"$ref", "$defs", "$schema"} & part.keys() for part in parts(schema))
    for part in (part for schema in strict for part in parts(schema) if "properties" in part):
        assert (part["required"], part["additionalProperties"]) == (list(part["properties"]), False)


@pytest.mark.parametrize(
    "pattern", [r"^[\p{L} ]+$", r"^(?!\.)\w+$", r"(?<=a)b", r"^(a)\1$", r"^(?<n>a)$", r"^[\w-.]+$", r"^[^]$"]
)
def test_a_pattern_that_a_provider_refuses_is_not_listed_and_still_enforced(pattern):
    field = {**TEXT, "pattern": pattern}
    tool = tool_of(input={"properties": {"a": field, "b": {"not": field}, "c": {"oneOf": [field, TEXT]}}})
    assert exported(tool.input)["properties"] == {"a": TEXT, "b": {}, "c": {"anyOf": [TEXT, TEXT]}}
    assert "must match the pattern" in tool.input.errors({"a": "!!"})[0]


@pytest.mark.parametrize("pattern", [r"^(?:\d-\d{2})[\w-]\(?x$", r"^\\p\.[\u0041]$"])
def test_a_plain_pattern_is_listed(pattern):
    assert export({"properties": {"a": {"pattern": pattern}}})["properties"]["a"] == {"pattern": pattern}


@pytest.mark.parametrize(
    ("field", "openai", "anthropic"),
    [
        ({**TEXT, "format": "date"}, {**TEXT, "format": "date"}, {**TEXT, "format": "date"}),
        ({**TEXT, "format": "uri"}, {**TEXT, "description": '{"format":"uri"}'}, {**TEXT, "format": "uri"}),
        ({"const": "a"}, {**TEXT, "enum": ["a"]}, {**TEXT, "enum": ["a"]}),
        ({"enum": ['5"']}, {**TEXT, "description": '{"enum":["5\\""]}'}, {**TEXT, "enum": ['5"']}),
        (
            {"type": ["string", "null"], "enum": ["a", None]},
            *[{"anyOf": [{**TEXT, "enum": ["a"]}, {"type": "null"}]}] * 2,
        ),
        (
            {**NUMBER, "multipleOf": 5},
            {**NUMBER, "multipleOf": 5},
            {**NUMBER, "description": '{"multipleOf":5}'},
        ),
        (
            {"type": "array", "items": TEXT, "minItems": 1},
            *[{"type": "array", "items": TEXT, "minItems": 1}] * 2,
        ),
        ({"type": "array", "items": NUMBER, "enum": [[1]]}, None, None),
        ({"anyOf": [TEXT, NUMBER], "properties": {"a": TEXT}}, None, None),
        ({"anyOf": [TEXT, NUMBER], "oneOf": [TEXT]}, None, None),
    ],
)
def test_each_strict_mode_gets_only_what_its_provider_documents(field, openai, anthropic):
    schema = export({"properties": {"x": field}, "required": ["x"]})
    made = (for_openai(schema), *for_anthropic([schema]))
    assert [each and each["properties"]["x"] for each in made] == [openai, anthropic]


def test_openais_limits_on_text_are_kept():
    def strict(count, length):
        choices = [f"{n:0{length}}" for n in range(count)]
        return for_openai(exported(input_schema({"properties": {"x": {"enum": choices}}}), 10**6))

    assert "enum" in strict(250, 100)["properties"]["x"]["anyOf"][0]
    assert "enum" not in strict(251, 100)["properties"]["x"]["anyOf"][0]
    assert strict(250, 500) is None


@pytest.mark.parametrize(
    ("field", "listed"),
    [
        ({"pattern": "^a"}, {"description": '{"pattern":"^a"}'}),
        ({"pattern": r"^\d$"}, {"description": r'{"pattern":"^\\d$"}'}),
        (
            {"pattern": "^[0-9]$", "maxLength": 5000},
            {"pattern": "^[0-9]$", "description": '{"maxLength":5000}'},
        ),
        (True, {}),
    ],
)
def test_what_llama_cpp_cannot_make_a_grammar_of_is_listed_as_text(field, listed):
    (tool,) = FORMATS["openai-chat"].tools([tool_of(input={"properties": {"a": field}})])
    assert tool["function"]["parameters"]["properties"] == {"a": listed}
