"""Reading by POST, weak ETags, and what `apply` asks of an inspection."""

import json

import pytest

from dispatch.catalog.problems import BadFile
from tests.support.catalogs import open_session, taking

EVERYONE = [{"name": "all", "then": "allow"}]


def test_a_graphql_service_is_read_by_post(tool, upstream):
    orders = {"1": {"total": 5, "trace": "x"}}
    upstream.routes["POST /graphql"] = lambda seen: (
        200,
        {"data": {"order": orders.get(json.loads(seen.body)["variables"]["id"])}},
    )
    inspect = {
        "url": "@/graphql",
        "method": "post",
        "body": '{"query": "query($id: ID!) { order(id: $id) { total } }", "variables": {"id": args.id}}',
        "resource": "result.data.order",
        "omit": ["trace"],
    }
    kind = tool({"method": "POST", "url": "@/graphql", "inspect": inspect}, input=taking(id="string"))
    sessions = [open_session(kind, {"id": each}) for each in "12"]

    assert (sessions[0].inspect().resource, sessions[1].inspect()) == ({"total": 5}, None)
    assert len({kind.resource_id(each.invocation.variables) for each in sessions}) == 2
    assert "Idempotency-Key" not in upstream.seen[0].headers


@pytest.mark.parametrize(
    ("etag", "sent", "binding"), [('"7"', '"7"', "atomic"), ('W/"7"', None, "rechecked")]
)
def test_a_weak_etag_never_goes_in_if_match_and_the_reviewer_is_told(cast, upstream, etag, sent, binding):
    upstream.routes["GET /t"] = 200, {"n": 1}, {"ETag": etag}
    upstream.routes["PUT /t"] = lambda seen: (
        412 if str(seen.headers["If-Match"]).startswith("W/") else 200,
        {},
    )
    url = f"{upstream.url}/t"
    http = {"method": "PUT", "url": url, "headers": {"If-Match": "{version}"}, "inspect": {"url": url}}
    tools = {"it": {"effect": "write", "high_impact": True, "conditional": True, "http": http}}
    cast.apply({"version": 1, "tools": tools, "rules": EVERYONE})
    call = cast.agent.call("it")

    assert cast.reviewer.approval(call)["binding"] == binding
    assert (cast.approved(call)["status"], upstream.seen[-1].headers["If-Match"]) == ("succeeded", sent)


def test_chosen_headers_reach_the_model_and_no_others(cast, upstream):
    link = '<https://shop.example/t?page=2>; rel="next"'
    upstream.routes["GET /t"] = 200, [1], {"Link": link, "X-Iban": "DE00", "X-Other": "no"}
    http = {"url": f"{upstream.url}/t", "response_headers": ["Link", "X-Iban", "X-Absent"]}
    tools = {"it": {"effect": "read", "redact": ["X-Iban"], "http": http}}
    cast.apply({"version": 1, "tools": tools, "rules": EVERYONE})
    call = cast.agent.call("it")

    assert (call["data"], f"[Link: {link}]" in call["content"]) == ([1], True)
    assert [word for word in ("DE00", "X-Other", "X-Absent") if word in call["content"]] == []


@pytest.mark.parametrize(
    ("http", "message"),
    [
        ({"inspect": {"after": "resource"}}, "inspect.url: is required"),
        ({"inspect": {"url": "@/t", "body": "1"}}, "say method: POST"),
        ({"inspect": {"url": "@/t", "dry_run": {}}}, "would send the write as it is"),
        ({"inspect": {"url": "@/t", "dry_run": {"url": "@/t"}}}, "would send the write as it is"),
        ({"inspect": {"url": ["@/t"], "dry_run": {"url": "@/try"}}}, "needs one address to read"),
        ({"inspect": {"url": "@/t", "after": "1", "dry_run": {"url": "@/try"}}}, "its answer is the after"),
        (
            {"url": "@/t?try=no", "inspect": {"url": "@/t", "dry_run": {"query": {"try": True}}}},
            "has that parameter too",
        ),
        ({"styles": {"tags": "form"}}, "write it like query.tags"),
        ({"styles": {"query.a": "label"}}, "a query's style is one of"),
        ({"styles": {"path.a": "label"}}, "the path has no a"),
        ({"styles": {"body.a": "file"}}, "does not apply to the encoding json"),
        ({"response_headers": ["Set-Cookie"]}, "is a credential"),
    ],
)
def test_what_could_not_work_is_refused(tool, http, message):
    with pytest.raises(BadFile, match=message):
        tool({"method": "POST", "url": "@/t", **http})
