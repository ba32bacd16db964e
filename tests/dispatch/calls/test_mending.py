import json
import re

import pytest

from dispatch.api.formats import FORMATS
from dispatch.calls.mending import mend
from dispatch.values.names import field_aliases
from dispatch.values.strict import StrictError
from tests.support.offline import tool_of

offline = pytest.mark.no_database
ALLOW = [{"name": "all", "then": "allow"}]
TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
SEARCH = {"properties": {"q": TEXT, "deep": {"type": "boolean"}, "limit": NUMBER}}
ODD = {
    "properties": {"$top": NUMBER, "filters": {"type": "array", "items": {"$ref": "#/$defs/filter"}}},
    "required": ["$top"],
    "$defs": {"filter": {"properties": {"DateSent<": TEXT, "api key": TEXT}, "required": ["DateSent<"]}},
}
TOP, SENT, KEY = "_top_81bf98e4", *(field_aliases({name})[name] for name in ("DateSent<", "api key"))


def proposed(cast, call):
    return cast.events(call)[0][1]


def test_slips_are_mended_before_policy_and_recorded_unless_repair_is_off(cast):
    tool = {"effect": "read", "input": SEARCH, "mock": {}}
    rules = [*ALLOW, {"name": "no", "when": "has(args.limit) && args.limit > 9", "then": "deny"}]
    cast.apply({"version": 1, "tools": {"mends": tool, "exact": tool | {"repair": False}}, "rules": rules})
    for sent, meant in [
        (json.dumps('{"q": "a"}'), {"q": "a"}),
        ('{"deep": "True"}', {"deep": True}),
        ('{"q": "a\nb"}', {"q": "a\nb"}),
        ('{"q": "b", "limit": null}', {"q": "b"}),
    ]:
        call = cast.agent.call("mends", sent)
        event = proposed(cast, call)
        assert (call["status"], event["arguments"], len(event["repairs"])) == ("succeeded", meant, 1)
        assert cast.agent.call("exact", sent)["status"] == "invalid"
    assert cast.agent.call("mends", json.dumps("{'limit': '10'}"))["status"] == "denied"


@offline
@pytest.mark.parametrize("null", [None, "null", "None"])
def test_null_is_dropped_from_a_write_only_where_it_is_the_default(null):
    line = {"properties": {"n": {"$ref": "#/$defs/n", "default": None}}}
    schema = {
        "properties": {"limit": NUMBER, "lines": {"type": "array", "items": line}},
        "$defs": {"n": NUMBER},
    }
    read, write = tool_of(input=schema), tool_of(input=schema, effect="write")
    assert mend(read, {"limit": null}).arguments == mend(write, {"limit": null}, strict=True).arguments == {}
    mended = mend(write, {"lines": json.dumps([{"n": null}])})
    assert (mended.arguments, mended.fault) == ({"lines": [{}]}, None)
    assert mend(write, {"limit": null}).fault.message.endswith(
        'null could mean "clear it", so it is not ignored. To set nothing, leave out limit.'
    )


@offline
@pytest.mark.parametrize("format", FORMATS)
def test_every_listing_has_aliases_at_any_depth(format):
    listing = json.dumps(FORMATS[format].tools([tool_of(input=ODD)]))
    assert all(re.fullmatch(r"[\w.-]{1,64}", key) for key in re.findall(r'"([^"]*)": ', listing))
    assert f'"required": ["{TOP}"]' in listing
    assert f'"required": ["{SENT}"]' in listing


@offline
def test_either_name_is_taken_and_errors_use_the_one_that_was_seen():
    tool, meant = tool_of(input=ODD, repair=False), {"$top": 1, "filters": [{"DateSent<": "now"}]}
    assert mend(tool, {TOP: 1, "filters": [{SENT: "now"}]}) == mend(tool, meant)
    assert mend(tool, meant).arguments == meant
    assert mend(tool, {"filters": [{SENT: 1}], "x": 1}).fault.message == (
        f"x: is not a known field; remove it (known: {TOP}, filters); "
        f"filters[0].{SENT}: must be of type string, not an integer; {TOP}: is required"
    )
    assert mend(tool, {"$top": "x"}).fault.message.startswith('["$top"]: must be')
    with pytest.raises(StrictError, match="send it once"):
        mend(tool, {TOP: 1, "$top": 1000})


@offline
def test_an_alias_is_never_another_fields_name():
    tool = tool_of(input={"properties": {"$top": NUMBER, TOP: TEXT}})
    assert mend(tool, {TOP: "a", tool.input.aliases["$top"]: 1}).arguments == {TOP: "a", "$top": 1}


def test_policy_and_redaction_read_a_fields_own_name(cast):
    tool = {"effect": "read", "input": ODD, "redact": ["api key"], "mock": {}}
    rules = [*ALLOW, {"name": "few", "when": 'args["$top"] > 9', "then": "deny"}]
    cast.apply({"version": 1, "tools": {"find": tool}, "rules": rules})
    filters = [{SENT: "now", KEY: "opensesame"}]
    calls = [
        cast.agent.call(name, {TOP: top, "filters": filters})
        for name, top in (("find", 1), ("find", 10), ("fnd", 1))
    ]
    assert [call["status"] for call in calls] == ["succeeded", "denied", "invalid"]
    assert proposed(cast, calls[0])["arguments"]["$top"] == 1
    assert "opensesame" not in json.dumps([cast.events(call) for call in calls], default=str)
