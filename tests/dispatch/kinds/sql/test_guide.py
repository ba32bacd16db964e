"""The guide's example, and the manual's."""

import os
import re
import sys

import pytest

from accounts.actions import set_secret
from tests.support.needs import ROOT
from tests.support.processes import Process
from tests.support.reviewing import held_calls
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database

FOLDER = ROOT / "examples" / "postgres"


def test_the_guides_change_comes_back_once_and_then_commits(shop, cast):
    guide, config = (ROOT / "docs/guides/postgres.md").read_text(), (FOLDER / "secondkey.yaml").read_text()
    assert re.search(r"(?s)```yaml\n(.*?)```", guide)[1] in config
    shop.run((FOLDER / "shop.sql").read_text() + "GRANT USAGE ON SCHEMA public TO pricing", admin=True)
    set_secret(cast.tenant, "SHOP_DB", shop.url.replace("app@", "pricing:change-me@"), actor="cli")
    cast.apply(config)
    env = os.environ | {"SECONDKEY_KEY": cast.new_agent("pricer", roles=["pricing"]).bearer, "no_proxy": "*"}

    with Process([sys.executable, "agent.py"], cwd=FOLDER, env=env) as agent:
        agent.says("Waiting for a reviewer")
        [call] = held_calls(cast)
        assert f"**{call['preview']['summary']}**" in guide
        shop.run(re.search(r'psql shop -c "(.*)"', guide)[1], admin=True)
        cast.reviewer.approve(call)
        [again] = eventually(lambda: held_calls(cast))
        assert again["round"] == 2
        cast.reviewer.approve(again)
        agent.says(r'change succeeded.*\nquery succeeded.*"cents":5500.*"cents":1800.*"cents":2750')


def test_the_manuals_tools_apply_and_run(shop, cast):
    whole, fixed = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/reference/sql-tools.md").read_text())
    shop.run("CREATE TABLE accounts (id int PRIMARY KEY, owner text, closed bool)")
    shop.run("INSERT INTO accounts VALUES (1, 'ada'), (2, 'ben')")
    cast.apply(whole.replace("tools:\n", "tools:\n" + re.sub(r"(?m)^(?=.)", "  ", fixed), 1))

    assert [cast.agent.call("close_account", {"id": id})["data"]["rows"] for id in (1, 2)] == [1, 0]
    assert shop.change("DELETE FROM orders WHERE id = 3")["status"] == "denied"
