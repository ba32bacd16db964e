import os

import pytest
from secondkey_client import Secondkey

# No framework may report to its maker.
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")


@pytest.fixture
def gateway(server, cast, shop):
    """A client for one of Ada's conversations, with the shop behind the gateway."""
    cast.guard(shop)
    with Secondkey(server, cast.agent.bearer) as client:
        yield client.for_run("ticket/17", on_behalf_of="ada")
