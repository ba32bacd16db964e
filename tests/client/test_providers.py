"""The providers' real clients talk to a scripted model on loopback, and to the gateway through ours."""

import base64
import json

import pytest

from tests.support.providers import PROVIDERS
from tests.support.reviewing import reviewing
from tests.support.upstream import scripted_upstream

pytestmark = pytest.mark.no_database

PNG = b"\x89PNG\r\n\x1a\n pixels"
MODELS = {"gemini": "gemini-3-pro", "bedrock": "us.amazon.nova-pro-v1:0"}


@pytest.fixture(autouse=True)
def no_outside_settings(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, "/dev/null")


@pytest.mark.parametrize("provider", PROVIDERS, ids=lambda provider: provider.format)
def test_a_real_client_takes_the_tools_and_the_answers_as_they_come(provider, gateway, cast, shop):
    with scripted_upstream() as model:
        cast.guard(shop, tools={"shop.photo": {"effect": "read", "http": {"url": f"{model.url}/photo"}}})
        tools = gateway.tools(provider.format)
        calls = [
            ("a", next(name for name in provider.names(tools) if "photo" in name), {}),
            ("b", "get_order", {"order": "ORDER-9"}),
            ("c", "no_such_tool", {}),
            ("d", "refund_order", {"order": "ORDER-1", "cents": "500"}),
        ]
        replies = [provider.reply(calls), provider.reply([])]
        model.routes = {
            provider.route: lambda _: (200, replies.pop(0)),
            "GET /photo": (200, PNG, {"Content-Type": "image/png"}),
        }
        ask, conversation = provider.client(model.url), [provider.question]
        with reviewing(cast):
            while replies:
                response, said = ask(conversation, tools)
                conversation += [*said, *gateway.answer(response, model=MODELS.get(provider.format, "m"))]

    sent_tools, sent_messages = provider.sent(json.loads(model.seen[-1].body))
    results = dict(provider.results(sent_messages))
    assert provider.names(sent_tools) == provider.names(tools)
    assert list(results) == ["a", "b", "c", "d"]
    assert "not_found_or_forbidden" in results["b"]
    assert "unknown_tool" in results["c"]
    assert json.loads(results["d"])["refunded_cents"] == 500
    assert (base64.b64encode(PNG) in model.seen[-1].body) == (provider.format != "openai-chat")
    assert (shop.effects, gateway.get_run()["usage"]["tokens"]) == ([("ORDER-1", {"amount": 500})], 240)


@pytest.mark.parametrize("provider", PROVIDERS[:4], ids=lambda provider: provider.format)
def test_a_response_whose_counts_are_all_null_is_answered_and_costs_nothing(provider, gateway):
    reply = provider.reply([("a", "get_order", {"order": "ORDER-1"})])
    name = "usageMetadata" if provider.format == "gemini" else "usage"
    other = {"trafficType": "ON_DEMAND"} if provider.format == "gemini" else {"service_tier": "standard"}
    reply[name] = dict.fromkeys(reply[name]) | other
    with scripted_upstream() as model:
        model.routes = {provider.route: (200, reply)}
        response, _ = provider.client(model.url)([provider.question], gateway.tools(provider.format))

    assert [gateway.turn(each).calls[0].status for each in (response, reply)] == ["succeeded"] * 2
    assert gateway.get_run()["usage"]["tokens"] == 0
