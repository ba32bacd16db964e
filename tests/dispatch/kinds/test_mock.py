import json

import pytest

from dispatch.catalog.kind import Success
from dispatch.catalog.problems import BadFile
from tests.support.catalogs import load_kind, open_session, taking

ALLOW = [{"name": "all", "then": "allow"}]


def mock(section, effect="read", **keys):
    return {"effect": effect, "input": taking(n="integer"), "mock": section, **keys}


def answer(kind, n, **options):
    return open_session(kind, {"n": n}, **options).run(None, "key")


def test_the_first_case_that_fits_answers_and_then_the_default(tmp_path):
    cases = [
        {"args": {"n": 1}, "result": None},
        {"when": "args.n < 5", "error": {"code": "low", "message": "Too low."}},
    ]
    kind = load_kind(tmp_path, mock({"cases": cases, "result": {"any": True}}))
    assert (answer(kind, 1), answer(kind, 2).code, answer(kind, 9)) == (
        Success(),
        "low",
        Success({"any": True}),
    )


def test_a_recording_answers_the_calls_that_it_holds_and_no_others(tmp_path):
    lines = [
        {"arguments": {"n": 1.0}, "result": "one"},
        {"tool": "other", "arguments": {"n": 2}, "result": "not mine"},
        {"arguments": {"n": 3}, "status": "denied"},
    ]
    (tmp_path / "calls.jsonl").write_text("\n".join(map(json.dumps, lines)) + "\n")
    kind = load_kind(tmp_path, mock({"recording": "calls.jsonl"}))
    assert answer(kind, 1) == Success("one")
    assert answer(kind, 2).code == answer(kind, 3).code == "no_mock_result"


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"recording": "calls.jsonl"}, "line 2 of calls.jsonl"),
        ({"cases": [{"when": "true"}]}, "exactly one of result and error"),
        ({"cases": [{"args": {"m": 1}, "result": 1}]}, "m is not an argument"),
        ({"faults": [{"fault": "timeout", "when": "args.m > 1"}]}, "args.m is not in the input schema"),
        ({"faults": [{"fault": "conflict"}]}, "only a write with an inspection"),
    ],
)
def test_a_faulty_mock_is_refused(tmp_path, section, message):
    (tmp_path / "calls.jsonl").write_text('{"arguments": {}, "result": 1}\n{"arguments": {}}')
    with pytest.raises(BadFile, match=message):
        load_kind(tmp_path, mock(section))


def test_a_fault_strikes_at_its_rate(tmp_path):
    kind = load_kind(tmp_path, mock({"faults": [{"fault": "server_error", "rate": 0.25}]}))
    assert 70 < sum(answer(kind, 1, call_id=f"call_{number}") != Success() for number in range(400)) < 130


def test_a_delay_longer_than_the_timeout_times_out(tmp_path):
    assert answer(load_kind(tmp_path, mock({"delay": "1h"}, timeout="1ms")), 1).code == "timeout"


@pytest.mark.parametrize(
    ("fault", "keys", "status"),
    [
        ({"fault": "server_error", "attempts": 1}, {}, "succeeded"),
        ({"fault": "server_error", "attempts": 1}, {"effect": "write"}, "unknown"),
        ({"fault": "timeout", "attempts": 1}, {"effect": "write", "idempotent": True}, "succeeded"),
        ({"fault": "unreachable"}, {"effect": "write", "retries": 0}, "failed"),
        ({"fault": "rate_limited"}, {"effect": "write", "retries": 0}, "failed"),
        ({"fault": "unusable"}, {}, "failed"),
        ({"fault": "timeout", "when": "args.n > 1"}, {}, "succeeded"),
    ],
)
def test_an_injected_fault_ends_a_call_as_a_real_one_would(cast, fault, keys, status):
    cast.apply({"version": 1, "tools": {"it": mock({"faults": [fault]}, **keys)}, "rules": ALLOW})
    assert cast.agent.call("it", {"n": 1})["status"] == status


def test_a_mock_write_is_authorized_previewed_and_approved(cast):
    inspect = {
        "resource": 'args.n == 1 ? {"owner": "ada", "open": true} : dyn(null)',
        "summary": '"Close " + string(args.n)',
        "after": '{"open": false}',
    }
    tool = mock({"inspect": inspect, "result": "closed"}, "write", high_impact=True)
    tool["authorize"] = "resource.owner == principal.id"
    cast.apply({"version": 1, "tools": {"it": tool}, "rules": ALLOW})

    missing, foreign = cast.agent.call("it", {"n": 2}), cast.agent.call("it", {"n": 1}, on_behalf_of="bob")
    assert missing["error"] == foreign["error"]
    call = cast.agent.call("it", {"n": 1})
    preview = cast.reviewer.approval(call)["preview"]
    assert (preview["summary"], preview["before"], preview["after"]) == (
        "Close 1",
        {"open": True},
        {"open": False},
    )
    assert cast.approved(call)["data"] == "closed"
