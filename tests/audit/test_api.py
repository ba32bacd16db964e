from tests.audit.intruder import audit
from tests.audit.stories import add_call

ROUTES = ["/calls", "/calls/{}", "/calls/{}/receipt", "/events", "/overview", "/export", "/checkpoint"]


def test_a_call_that_has_just_finished_is_found_with_its_whole_record(cast, shop):
    prices = {"m-1": {"input": 2, "output": 10}}
    cast.guard(shop, refund={"redact": ["note"]}, prices=prices)
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    turn = {"usage": usage, "model": "m-1", "prompt_version": "p-7"}
    [held] = cast.agent.turn(
        [("refund_order", {"order": "ORDER-1", "cents": 60000, "note": "hush"})], **turn
    ).json()["calls"]
    cast.approved(held)
    keyed = cast.agent.call("get_order", {"order": "ORDER-9"}, key="plain-key")

    denied, record = cast.auditor.get("/audit/calls").json()["items"]
    expected = {
        "id": held["id"],
        "tool": "refund_order",
        "status": "succeeded",
        "agent": "helper",
        "run": "run",
        "principal": "ada",
        "resource_id": "order/ORDER-1",
        "model": "m-1",
        "prompt_version": "p-7",
        "decision": "hold",
        "rules": ["support"],
        "approvers": ["rita"],
        "digest": held["approval"]["digest"],
        "attempts": 1,
        "tokens": 1100,
        "cost": 0.003,
    }
    assert {name: record[name] for name in expected} == expected
    assert (record["arguments"]["cents"], record["votes"][0]["user"]) == (60000, "rita")
    assert "hush" not in str(record)
    assert len(record["catalog"]) == len(record["tool_version"]) == len(denied["idempotency_key"]) == 64
    assert record["total_ms"] >= record["decision_ms"] > 0 < record["run_ms"]
    assert (denied["id"], denied["error_code"]) == (keyed["id"], "not_found_or_forbidden")

    trace = cast.auditor.get(f"/audit/calls/{held['id']}").json()
    kinds = ["proposed", "held", "revealed", "voted", "approved", "started", "finished"]
    assert [event["kind"] for event in trace.pop("events")] == [f"call.{kind}" for kind in kinds]
    assert trace == record
    assert cast.auditor.get("/audit/events", q="kind:catalog.applied").json()["items"][0]["actor"] == "cli"


def test_the_api_and_the_command_page_through_the_same_matches(cast):
    ids = [add_call(cast.tenant, agent=agent) for agent in "ababa"]
    first = cast.auditor.get("/audit/calls", q="-agent:b", limit=2).json()
    rest = cast.auditor.get("/audit/calls", q="-agent:b", cursor=first["next"]).json()
    assert ([item["id"] for item in first["items"] + rest["items"]], rest["next"]) == (ids[::-2], None)
    shown = audit(cast.tenant, "search", "-agent:b", "--limit", 2)
    assert [line.split()[1] for line in shown.stdout.splitlines()] == ["CALL", ids[4], ids[2]]
    assert f"--cursor {first['next']}" in shown.stderr
    assert cast.auditor.get("/audit/overview").json()["facets"]["agent"][0] == {"value": "a", "count": 3}


def test_bad_requests_say_why(cast):
    for given, expected in [
        (
            {"q": "late statu:failed"},
            "At column 6 of the query: There is no field statu. Did you mean status?",
        ),
        ({"q": "\0"}, "cannot be searched for"),
        ({"cursor": "zz"}, "cursor"),
        ({"limit": 0}, "limit"),
    ]:
        response = cast.auditor.get("/audit/calls", **given)
        assert (response.status_code, expected in response.json()["detail"]) == (400, True)
    assert cast.auditor.get("/audit/calls", cursor="f" * 16).status_code == 200
    assert cast.auditor.get("/audit/export", q="date:never").status_code == 400
    assert {cast.auditor.get(f"/audit/calls/a%00b{end}").status_code for end in ("", "/receipt")} == {404}


def test_the_command_points_at_a_fault_and_obeys_no_terminal_control(tenant):
    add_call(tenant, principal="\x1b[2Jeve\u202e")
    assert "\\x1b[2Jeve\\u202e" in audit(tenant, "search").stdout
    assert audit(tenant, "search", "late", "tol:x").stderr.endswith("\n  late tol:x\n       ^^^^^\n")
    assert "No such option" in audit(tenant, "search", "--limt").stderr
    assert "No calls match" in audit(tenant, "search", "absent").stderr


def test_only_this_tenants_auditors_and_admins_are_answered(cast, outsiders):
    call_id = add_call(cast.tenant, principal="zebedee")
    for route in ROUTES:
        path = "/audit" + route.format(call_id)
        statuses = [
            each.get(path).status_code for each in (cast.auditor, cast.admin, cast.reviewer, cast.agent)
        ]
        assert statuses == [200, 200, 403, 401], route
        theirs = outsiders.auditor.get(path)
        assert theirs.status_code == (404 if "{}" in route else 200)
        assert not any(text in theirs.text for text in (cast.tenant, call_id, "zebedee"))
