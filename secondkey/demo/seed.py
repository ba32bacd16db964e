"""Setting the demo up, with the same actions that the command line has."""

import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from django.conf import settings

from accounts.actions import add_agent, add_user, issue_token, set_secret
from accounts.links import sign_in_link
from accounts.models import Role
from dispatch.configuring.apply import apply_file
from dispatch.kinds.sandboxed.sandboxes import best_isolation
from sandbox.docker.images import ensure_default_image
from sandbox.errors import Unavailable
from secondkey.demo.inbox import Inbox
from secondkey.demo.shop import Shop

TENANT = "default"
WITHOUT_DOCKER = {
    "process": "Tools run under bubblewrap instead (isolation: process).",
    "none": "Tools run as plain subprocesses, NOT sandboxed (isolation: none).",
}

SQL_TOOL = """
  change_prices:
    description: Change the price list.
    effect: write
    high_impact: true
    sql: {connection: {secret: PRICES_DB}, tables: [public.products]}
"""


@dataclass(frozen=True)
class Furnished:
    link: str
    agent_key: str
    colleague_token: str
    curl: str


def choose_isolation(say: Callable[[str], None]) -> str:
    isolation = best_isolation()
    if isolation != "container":
        say(f"No Docker engine was found. {WITHOUT_DOCKER[isolation]}")
        return isolation
    try:
        ensure_default_image(say)
    except Unavailable as error:
        say(f"Docker has no image to run tools in, so refunds will fail: {error}")
    else:
        say("Tools run in Docker containers (isolation: container).")
    return isolation


def furnish(folder: Path, shop: Shop, inbox: Inbox, isolation: str, prices_url: str | None) -> Furnished:
    def written(name: str) -> str:
        text = files("secondkey.demo").joinpath("files", name).read_text()
        text = text.replace("shop.example", shop.address)
        return text.replace("isolation: container", f"isolation: {isolation}")

    for name, value in {"SHOP_TOKEN": shop.token, **inbox.to_store}.items():
        set_secret(TENANT, name, value, actor="cli")
    (folder / "refund_order.py").write_text(written("refund_order.py"))
    config = written("secondkey.yaml")
    if prices_url:
        set_secret(TENANT, "PRICES_DB", prices_url, actor="cli")
        config = config.replace("\nrules:", f"{SQL_TOOL}\nrules:")
    # An earlier, laxer version first, so that the catalog has a difference to show.
    for text in (config.replace("args.cents > 50000", "args.cents > 90000").replace("$500", "$900"), config):
        (folder / "secondkey.yaml").write_text(text)
        apply_file(TENANT, folder / "secondkey.yaml", actor="cli")

    you = add_user(TENANT, "you", roles=Role.values, groups=["finance"], actor="cli")
    colleague = add_user(
        TENANT, "scripted-colleague", roles=[Role.REVIEWER], groups=["finance", "warehouse"], actor="cli"
    )
    _, agent_key = add_agent(TENANT, "support-agent", roles=["support"], acts_for=["*"], actor="cli")
    _, your_key = add_agent(TENANT, "your-agent", roles=["support"], acts_for=["ada"], actor="cli")
    token = issue_token(colleague, can_vote=True, actor=colleague.actor)
    return Furnished(sign_in_link(you, actor=you.actor), agent_key, token, _curl(your_key))


def _curl(key: str) -> str:
    call = {"tool": "refund_order", "arguments": {"order": "ORD-1002", "cents": 500}, "on_behalf_of": "ada"}
    headers = ["-H", f"Authorization: Bearer {key}", "-H", "Content-Type: application/json"]
    return shlex.join(["curl", f"{settings.PUBLIC_URL}/api/v1/calls", *headers, "-d", json.dumps(call)])
