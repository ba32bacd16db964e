"""A write is `failed` only on proof that nothing happened, and `succeeded` only on proof that it did."""

import gzip
import zlib

import pytest

from dispatch.catalog.problems import BadFile
from tests.support.upstream import Handler, scripted_upstream

TEXT = {"Content-Type": "text/plain"}


@pytest.fixture
def answered(cast):
    """The call, and how often it was sent, when the upstream gives this answer."""
    with scripted_upstream() as upstream:

        def call(answer, effect="write", method="POST", **keys):
            tool = {"effect": effect, "http": {"method": method, "url": f"{upstream.url}/it"}, **keys}
            cast.apply({"version": 1, "tools": {"it": tool}, "rules": [{"name": "all", "then": "allow"}]})
            upstream.routes[f"{method} /it"] = answer
            return cast.agent.call("it"), len(upstream.seen)

        yield call


@pytest.mark.parametrize("status", [408, 444, 460, 499])
def test_a_status_that_means_someone_gave_up_waiting_leaves_a_write_unknown(answered, status):
    call, sent = answered((status, {}))
    assert (call["status"], sent) == ("unknown", 1)


def test_an_idempotent_write_is_tried_again_after_a_408_and_stays_in_doubt(answered):
    answers = [(408, {}), (400, {})]
    call, sent = answered(lambda _: answers.pop(0), idempotent=True)
    assert (call["status"], sent) == ("unknown", 2)


@pytest.mark.parametrize(
    ("when", "answer", "status"),
    [
        ("!result.ok", (200, {"ok": False, "error": "no_such_channel"}), "failed"),
        ("!result.ok", (200, {"ok": True}), "succeeded"),
        ("!result.ok", (200, {"fine": True}), "unknown"),
        ("!result.ok", (200, b"<html>Sign in</html>"), "unknown"),
        ("!result.ok", (500, {"ok": False}), "unknown"),
        ("response.status == 500 && result.code == 'declined'", (500, {"code": "declined"}), "failed"),
        ("response.status == 500 && result.code == 'declined'", (500, {"code": "crash"}), "unknown"),
        ("response.status == 500 && result.code == 'declined'", (200, {}), "succeeded"),
        ("'x-error' in response.headers", (200, {}, {"X-Error": "1"}), "failed"),
    ],
)
def test_failed_when_says_which_answers_are_refusals(answered, when, answer, status):
    call, sent = answered(answer, failed_when=when)
    assert (call["status"], sent) == (status, 1)
    assert ("refused the request: {" in call["content"]) == (status == "failed")


def test_a_refusal_gives_the_model_its_reason_redacted_and_frees_the_budget(cast):
    refusal = {"ok": False, "error": "over_limit", "iban": "DE02120300000000202051"}
    tool = {"effect": "write", "failed_when": "!result.ok", "redact": ["iban"], "mock": {"result": refusal}}
    budget = {"name": "once", "per": "agent", "amount": "1", "limit": 1}
    rules = [{"name": "all", "then": "allow"}]
    cast.apply({"version": 1, "tools": {"pay": tool}, "rules": rules, "budgets": [budget]})
    for call in (cast.agent.call("pay"), cast.agent.call("pay")):
        assert (call["status"], call["error"]["code"]) == ("failed", "tool_error")
        assert "over_limit" in call["content"]
        assert "DE02" not in call["content"]


def test_a_refusal_does_not_carry_what_authorize_result_guards(answered):
    keys = {"failed_when": "!result.ok", "authorize_result": "result.owner == principal.id"}
    call, _ = answered((200, {"ok": False, "owner": "someone else"}), "read", **keys)
    assert (call["status"], "someone" in call["content"]) == ("failed", False)


def test_only_an_http_tool_has_a_response(cast):
    tool = {"effect": "write", "failed_when": "response.status == 207", "mock": {}}
    with pytest.raises(BadFile, match=r"failed_when.*response"):
        cast.apply({"version": 1, "tools": {"it": tool}})


LONG = b"".join(b"line %d\n" % number for number in range(3000))
PACKED = gzip.compress(LONG)


@pytest.mark.parametrize(
    ("encoding", "body", "expected"),
    [
        ("gzip", PACKED, LONG),
        ("X-Gzip", gzip.compress(b"one ") + gzip.compress(b"two"), b"one two"),
        ("deflate, gzip", gzip.compress(zlib.compress(LONG)), LONG),
        ("identity", LONG, LONG),
        ("UTF-8", LONG, LONG),
        ("none", LONG, LONG),
        ("ISO-8859-1, gzip", gzip.compress(LONG), LONG),
        ("gzip", PACKED[: len(PACKED) // 2], None),
        ("gzip", PACKED[:-4], None),
        ("gzip", PACKED + PACKED[:20], None),
        ("gzip", PACKED + b"more text", None),
        ("deflate", zlib.compress(LONG)[:-10], None),
        ("br", b"\x0b\x01\x80one\x03", None),
    ],
    ids=range(13),
)
def test_an_encoded_answer_is_whole_or_a_failure(answered, encoding, body, expected):
    call, _ = answered((200, body, TEXT | {"Content-Encoding": encoding}), "read", retries=0)
    if expected:
        assert (call["content"], call["truncated"]) == (expected.decode(), False)
    else:
        assert (call["status"], call["error"]["code"]) == ("failed", "invalid_result")


def test_an_answer_that_unpacks_past_the_limit_is_marked_as_cut(answered):
    bomb = gzip.compress(gzip.compress(b"a" * 50_000_000))
    call, _ = answered((200, bomb, TEXT | {"Content-Encoding": "gzip, gzip"}), "read")
    assert (call["status"], call["truncated"]) == ("succeeded", True)


def test_a_write_made_with_get_is_not_sent_again_when_its_connection_breaks(answered, monkeypatch):
    monkeypatch.setattr(Handler, "protocol_version", "HTTP/1.1")

    def hang_up(handler):
        handler.server.seen.append(handler.path)
        handler.close_connection = True

    assert answered((200, {}), "read", "GET")[0]["status"] == "succeeded"  # it leaves a connection open
    monkeypatch.setattr(Handler, "do_GET", hang_up)
    call, sent = answered(None, "write", "GET")
    assert (call["status"], sent) == ("unknown", 2)
