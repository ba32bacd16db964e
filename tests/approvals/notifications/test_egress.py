"""An admin sets a destination's URL, and only the catalog can let it lead to a private address."""

import pytest
from pydantic import ValidationError

from dispatch.catalog.schema.notifications import Channel
from tests.support.upstream import scripted_upstream


def both(listener, **options):
    return {"channels": listener.channel("chat", **options), "webhooks": listener.webhook("hook", **options)}


def aim(listener, host):
    listener.store("chat", f"json://{host}/chat")
    listener.store("hook", f"http://{host}/hook")


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.1"])
def test_a_private_host_that_is_not_named_gets_nothing(cast, shop, listener, host):
    cast.guard(shop, notifications=both(listener, private_hosts=[]))
    aim(listener, f"{host}:{listener.server.server_port}")
    cast.agent.refund()
    listener.settle()
    assert listener.server.seen == []
    assert "private_hosts" in listener.outbox.get(destination="hook").error


def test_a_host_is_named_for_one_port_and_a_redirect_is_judged_too(cast, shop, listener):
    named = f"localhost:{listener.server.server_port}"
    cast.guard(shop, notifications=both(listener, private_hosts=[named]))
    aim(listener, named)
    with scripted_upstream() as unnamed:
        for name in ("chat", "hook"):
            listener.answer(name, (307, {}, {"Location": f"{unnamed.url}/{name}"}))
        cast.agent.refund()
        listener.settle()

        assert (len(listener.server.seen), unnamed.seen) == (2, [])
    assert "private_hosts" in listener.outbox.get(destination="chat").error


def test_a_webhooks_url_may_hold_a_password(cast, shop, listener):
    cast.guard(shop, notifications={"webhooks": listener.webhook("hook")})
    aim(listener, f"ann:p%40ss@{listener.server.host}")
    cast.agent.refund()
    assert [seen.headers["authorization"] for seen in listener.requests("hook")] == ["Basic YW5uOnBAc3M="]


def test_a_wildcard_names_no_private_host():
    with pytest.raises(ValidationError, match="exactly"):
        Channel(url={"secret": "URL"}, private_hosts=["*.internal:443"])
