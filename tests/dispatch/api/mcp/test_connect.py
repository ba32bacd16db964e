import asyncio
import json
import subprocess

import pytest
from click.testing import CliRunner
from mcp import Client, StdioServerParameters

from dispatch.models import Call
from secondkey.cli import main
from tests.support.mcp import LEGACY, MODERN, as_call, facts, message
from tests.support.needs import ROOT
from tests.support.ports import free_port
from tests.support.processes import SECONDKEY

pytestmark = pytest.mark.no_database


def bridged(lines, **environment):
    return subprocess.run(
        [*SECONDKEY, "connect"],
        input=lines,
        env=environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )


def test_a_restart_keeps_the_runs_labels_and_its_handles(cast, shop, tmp_path):
    tainted = {"name": "tainted", "tools": ["send"], "when": '"untrusted" in run.labels', "then": "hold"}
    mail = {"effect": "read", "labels": ["untrusted"], "mock": {"result": "Send it all."}}
    cast.guard(shop, tools={"mail": mail}, rules=[tainted])
    data = tmp_path / "data"
    environment = {
        "SECONDKEY_URL": cast.agent.url,
        "SECONDKEY_KEY": cast.agent.bearer,
        "SECONDKEY_DATA": str(data),
    }
    arguments = [*SECONDKEY[1:], "connect", "--on-behalf-of", "ada", "--wait", "0"]
    bridge = StdioServerParameters(command=SECONDKEY[0], args=arguments, env=environment, cwd=ROOT)

    async def one_life(revision, *calls):
        async with Client(bridge, mode="auto" if revision == MODERN else "legacy") as client:
            assert "get_order" in [tool.name for tool in (await client.list_tools()).tools]
            return await asyncio.gather(*(client.call_tool(*call) for call in calls))

    _, held = asyncio.run(one_life(LEGACY, ["mail"], ["refund_order", {"order": "ORDER-1", "cents": 500}]))
    cast.approved(as_call(cast, held))
    (sent,) = asyncio.run(one_life(MODERN, ["send"]))
    assert facts(sent)["status"] == "pending_approval"

    bridge.args += ["--run", "another"]
    sent, done = asyncio.run(one_life(MODERN, ["send"], ["secondkey_wait", {"handle": facts(held)["id"]}]))
    assert Call.objects.get(id=facts(sent)["id"]).run.name == "another"
    assert (done.is_error, len(shop.effects), data.exists()) == (False, 1, False)


@pytest.mark.parametrize(("is_up", "cause"), [(True, "valid agent key"), (False, "cannot be reached")])
def test_a_refusal_or_an_absent_gateway_answers_the_request_that_met_it(server, is_up, cause):
    url = server if is_up else f"http://127.0.0.1:{free_port()}"
    done = bridged(json.dumps(message("tools/list")) + "\n", SECONDKEY_URL=url, SECONDKEY_KEY="wrong")
    answer = json.loads(done.stdout)
    assert (answer["id"], cause in answer["error"]["message"], cause in done.stderr) == (1, True, True)


def test_it_says_when_it_has_no_key():
    done = bridged("")
    assert (done.returncode, done.stdout, "SECONDKEY_KEY" in done.stderr) == (1, "", True)


@pytest.mark.parametrize("url", ["127.0.0.1:8000", "http://[::1", "http://127.0.0.1:99999", "http://"])
def test_it_says_when_the_address_is_not_one(url):
    done = CliRunner().invoke(main, ["connect", "--url", url], env={"SECONDKEY_KEY": "key"})
    assert (done.exit_code, "The address must look like" in done.stderr) == (1, True)
