import pytest

from dispatch.api.formats import FORMATS
from dispatch.api.formats.strictness import for_openai
from dispatch.catalog.listing.export import exported
from dispatch.configuring.checks.advice import prompt_costs
from dispatch.values.schemas import input_schema
from dispatch.values.strict import compact
from tests.support.offline import catalog_of

pytestmark = pytest.mark.no_database

TEXT = {"type": "string", "description": "A few words about it. " * 30}


def fields(count, required=(), **more):
    properties = {f"f{n}": TEXT for n in range(count)} | more
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


LARGE = fields(5, ["order"], extra=ref("wide"), order=ref("order")) | {
    "$defs": {
        "wide": fields(300, ["f299"]),
        "order": {
            "allOf": [fields(50, lines={"type": "array", "items": ref("wide")}), {"required": ["lines"]}]
        },
    }
}


def size(value):
    return len(compact(value).encode())


def test_a_schema_that_just_fits_is_listed_whole():
    document = fields(3, ["f0"])
    assert exported(input_schema(document), size(document)) == document
    assert "[Shortened" in exported(input_schema(document), size(document) - 1)["description"]


def test_words_go_before_fields_do():
    listed = exported(input_schema(fields(14)))
    assert len(listed["properties"]) == 14
    assert listed["properties"]["f0"]["description"].endswith("…")
    assert listed["additionalProperties"] is False


@pytest.mark.parametrize("most_bytes", [1, 3500, 8000])
def test_required_fields_stay_and_each_cut_is_marked(most_bytes):
    listed = exported(input_schema(LARGE), most_bytes)
    line = listed["properties"]["order"]["properties"]["lines"]["items"]
    assert "f299" in line["properties"]
    assert f"[Shortened: {300 - len(line['properties'])} more optional: f" in line["description"]
    assert for_openai(listed) is None  # strict mode would forbid the fields that are not shown
    if most_bytes > 1:
        assert 0.8 * most_bytes < size(listed) <= most_bytes
        assert list(listed["properties"]) == list(LARGE["properties"])
        assert "f299" in listed["properties"]["extra"]["properties"]


def test_a_union_and_an_enum_too_large_to_show_are_named():
    forms = {"oneOf": [fields(3, ["f0", "f1"], kind={"const": n}) for n in range(200)]}
    choices = {"enum": [f"choice {n}" for n in range(2000)]}
    listed = exported(input_schema(fields(0, ["a", "b"], a=forms, b=choices)))["properties"]
    assert listed["a"] == {"description": "[Shortened: its 200 forms are not shown.]"}
    assert 'one of 2000 values, such as ["choice 0"' in listed["b"]["description"]


def test_every_listing_and_the_estimate_are_trimmed_and_calls_are_checked_against_the_whole():
    catalog = catalog_of({"large": {"input": LARGE, "max_schema": "1000 tokens"}})
    (tool,) = catalog.tools.values()
    for format in FORMATS.values():
        assert 3000 < size(format.tools([tool], strict=True)) < 4300
    assert 750 < prompt_costs(catalog)[0].tokens < 1050
    assert '"f250"' not in compact(FORMATS["mcp"].tools([tool]))
    assert tool.input.errors({"order": {"lines": [{"f299": "", "f250": 1}]}}) == [
        "order.lines[0].f250: must be of type string, not an integer"
    ]
