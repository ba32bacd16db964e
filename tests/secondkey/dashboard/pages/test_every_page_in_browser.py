"""Every page, with markup and control characters in every field that an agent or a tool controls."""

from urllib.parse import quote

import pytest

from accounts.models import Role
from approvals.granting import approve_and_grant
from dispatch.actions import freeze
from dispatch.models import Call
from secondkey_common.unseen import is_unseen
from tests.support.browser import DESKTOP, PHONE, overflows, serious_findings

pytestmark = pytest.mark.no_database

MARKUP = '"><img class=planted src=x onerror=alert(1)></title>{{7*7}}'
HOSTILE = MARKUP + "\u202e\u200b" + "W" * 90
CONTROLS = HOSTILE + "\x1b[2J\r\n"
SOURCE = f"""
import sys
TEXT = {CONTROLS!r}
def inspect(args, ctx):
    return dict(id=TEXT, version=TEXT, resource={{TEXT: TEXT}}, summary=TEXT, link="javascript:alert(1)",
                before={{TEXT: "a\\nb", "items": 1}}, after={{TEXT: TEXT, "items": [TEXT]}})
def run(args, ctx):
    print(TEXT, file=sys.stderr)
    if "crash" in args:
        raise RuntimeError(TEXT)
    return {{TEXT: TEXT}}
"""


def furnish(cast, shop):
    """The address of every page."""
    anything = {"type": "object", "additionalProperties": True}
    tool = {"description": CONTROLS, "effect": "write", "input": anything, "labels": ["untrusted"]}
    config = shop.config(
        tools={"wild": {**tool, "python": "wild.py", "sandbox": {"isolation": "none"}}},
        rules=[{"name": "careful", "tools": ["wild", "send"], "then": "hold", "grantable": "30m"}],
        budgets=[{"name": "each", "per": "principal", "measure": "calls", "limit": 10}],
    )
    cast.guard(shop)
    cast.apply(config, {"wild.py": SOURCE})
    envelope = {"run": HOSTILE, "on_behalf_of": HOSTILE, "id": HOSTILE}
    done = cast.agent.call("wild", {CONTROLS: CONTROLS}, **envelope)
    assert cast.approved(done)["status"] == "succeeded"
    unknown = cast.agent.call("wild", {"crash": CONTROLS}, **envelope)
    assert cast.approved(unknown)["status"] == "unknown"
    held = cast.agent.call("wild", {CONTROLS: [CONTROLS], "items": HOSTILE}, **envelope)
    invalid = cast.agent.call(HOSTILE, CONTROLS, **envelope)
    granted = cast.agent.call("send", {"text": CONTROLS}, **envelope)
    approve_and_grant(
        cast.reviewer.user, granted["id"], digest=granted["approval"]["digest"], comment=CONTROLS
    )
    run = Call.objects.get(id=held["id"]).run
    told = cast.agent.request(
        "PUT", f"/runs/{quote(HOSTILE, safe='')}", {"task": CONTROLS, "answer": CONTROLS}
    )
    assert told.status_code == 200
    freeze(cast.tenant, "tool", "echo", reason=CONTROLS, actor="cli")
    return [
        *("/", "/runs/", f"/runs/{run.id}", "/freezes/", "/approvals/", "/approvals/grants/"),
        "/approvals/decided/",
        *(f"/calls/{call['id']}" for call in (unknown, invalid, done)),
        *(f"/approvals/{held['id']}", f"/approvals/{held['id']}/edit", f"/approvals/{granted['id']}"),
        *("/approvals/unknown/", f"/approvals/unknown/{unknown['id']}"),
        *(f"/catalog/{each}" for each in ("", "tools/wild", "rules/", "budgets/", "versions/", "try/")),
    ]


@pytest.mark.timeout(600)
def test_every_page_keeps_text_inert_fits_a_phone_and_passes_axe(cast, shop, tab):
    paths, page, faults = furnish(cast, shop), tab(cast.new_person("eve", *Role.values)), []
    for path in [*paths, "/nowhere"]:
        page.set_viewport_size(DESKTOP)
        page.emulate_media(color_scheme="light")
        response = page.goto(path)
        assert response.status == (200 if path in paths else 404)
        assert "unsafe" not in response.headers["content-security-policy"]
        text = page.text_content("html")
        found = [f"U+{ord(each):04X} is hidden" for each in set(text) - {"\n"} if is_unseen(each)]
        found += ["markup took effect"] * page.locator(".planted, [href^=javascript]").count()
        found += ["too wide"] * overflows(page) + serious_findings(page)
        page.set_viewport_size(PHONE)
        page.emulate_media(color_scheme="dark")
        found += ["too wide for a phone"] * overflows(page) + serious_findings(page)
        faults += [f"{path}: {each}" for each in found]
        if path.startswith(("/calls/", "/approvals/call_")) and not path.endswith("/edit"):
            assert MARKUP in text
            assert "U+202E" in text
    assert not faults, "\n".join(faults)
