"""Make a release's full fixture from the files in its folder: python -m tests.released.make_full FOLDER

Run it once, with that release's code, after writing its secondkey.yaml and policy.test.yaml.
"""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2

from secondkey import keyfile
from tests.released.make import THROWAWAY
from tests.support.clients import AgentClient, PersonClient, understood
from tests.support.mcp import MODERN, text
from tests.support.plans import ids, outcomes
from tests.support.processes import Instance
from tests.support.upstream import scripted_upstream

# The stored catalog names it, and an approval binds it.
BANK = ("127.0.0.71", 18471)
INVOICES = ("kept", "moved", "paid-1", "paid-2", "planned-1", "planned-2")
GRANTED = {"to": "desk@bank.example", "copies": 2, "urgent": False}
TEXT = {"type": "string", "maxLength": 200}
BOARD = [
    {"name": "read_notice", "description": "Read the notice.", "inputSchema": {"type": "object"}},
    {
        "name": "post_notice",
        "description": "Change the notice.",
        "inputSchema": {"type": "object", "properties": {"old": TEXT, "new": TEXT}},
    },
]


def board(seen):
    sent = json.loads(seen.body)
    results = {
        "server/discover": {"supportedVersions": [MODERN], "capabilities": {"tools": {}}},
        "tools/list": {"tools": BOARD},
        "tools/call": text("Closed on Sunday."),
    }
    return 200, {"jsonrpc": "2.0", "id": sent["id"], "result": results[sent["method"]]}


@contextmanager
def bank():
    """Its invoices are under `.invoices`. It is also the MCP server, and the mail service with its OAuth."""
    with scripted_upstream(address=BANK) as server:
        invoice = {"owner": "ada", "payee": "account-A", "cents": 700, "paid": False, "revision": 1}
        server.invoices = {name: dict(invoice) for name in INVOICES}
        for name, each in server.invoices.items():
            server.routes[f"GET /invoices/{name}"] = (200, each)
            server.routes[f"POST /invoices/{name}/pay"] = (200, {"paid": True})
        tokens = {"access_token": "access-1", "refresh_token": "refresh-1", "token_type": "Bearer"}
        server.routes |= {
            "POST /mcp": board,
            "POST /token": (200, {**tokens, "expires_in": 3600}),
            "GET /me": (200, {"sub": "ada-1", "email": "ada@mail.example"}),
            "POST /messages": (200, {"sent": True}),
        }
        yield server


def connect(agent):
    """Ada connects her mail account, and the bank's application says that it is she."""
    link = agent.call("send_mail", {"to": "desk@bank.example"})["connect_url"]
    with httpx2.Client(trust_env=False, timeout=60) as browser:
        browser.get(link)
        begun = browser.post(link, data={"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
        confirmation = httpx2.URL(begun.headers["location"]).params["confirmation"]
        confirmed = agent.post("/connections/confirm", {"confirmation": confirmation, "on_behalf_of": "ada"})
        asked = httpx2.URL(understood(confirmed)["url"]).params
        browser.get(asked["redirect_uri"], params={"state": asked["state"], "code": "1"}).raise_for_status()


def use(agent, rita):
    """Leaves calls in each state that the tests look for."""
    waiting = {name: agent.call("pay_invoice", {"invoice": name}) for name in ("kept", "moved")}
    waiting["own"] = agent.call("close_account")

    paid, planned = (
        agent.plan([("pay_invoice", {"invoice": f"{name}-{row}"}) for row in (1, 2)], run=name, title=name)
        for name in ("paid", "planned")
    )
    understood(rita.approve(paid, comment="Both are due."))
    assert outcomes(agent.plan_outcome(paid)) == ["succeeded"] * 2

    connect(agent)
    granted = agent.call("send_mail", GRANTED, run="granted")
    understood(rita.approve(granted, grant=True))
    assert agent.outcome(granted)["status"] == "succeeded"
    mail = agent.call("send_mail", {"to": "zoë@mail.example"}, run="mail")
    assert {call["status"] for call in (*waiting.values(), mail)} == {"pending_approval"}

    read = agent.call("read_invoice", {"invoice": "kept"}, run="vouching", task="Add account-T as a payee.")
    erased = agent.call("exchange_rate", {"currency": "EUR"}, on_behalf_of="bob")
    assert (read["status"], erased["status"]) == ("succeeded", "succeeded")

    def to_vote_on(held):
        return {"id": held["id"], "approval": {"digest": held["approval"]["digest"]}}

    return {
        "waiting": {name: to_vote_on(call) for name, call in waiting.items()},
        "waiting_plan": to_vote_on(planned),
        "waiting_mail": to_vote_on(mail),
        "paid_plan": {"id": paid["id"], "digest": paid["approval"]["digest"], "calls": ids(paid, 0, 1)},
        "granted": granted["id"],
        "erased": erased["id"],
    }


def install_hook(instance, key, folder):
    """Only its saved key is kept, since the agent's settings name this machine's Python."""
    command = [sys.executable, "-m", "secondkey_hook", "install", "claude", "--settings", "settings.json"]
    env = {"SECONDKEY_URL": instance.url, "SECONDKEY_KEY": key, "XDG_CONFIG_HOME": str(folder)}
    subprocess.run(command, env=os.environ | env, cwd=instance.folder, check=True)


def furnish(instance, folder):
    config = folder / "secondkey.yaml"
    key = instance.run("agent", "add", "helper", "--role", "clerk", "--acts-for", "*").stdout.strip()
    for name in ("BANK_KEY", "MAIL_SECRET"):
        instance.run("secret", "set", name, stdin=f"throwaway-{name}")
    tokens = {}
    for name in ("rita", "ada"):
        instance.run("user", "add", name, "--role", "reviewer", "--role", "auditor", "--group", "finance")
        tokens[name] = instance.run("user", "token", name, "--can-vote").stdout.strip()
    checkpoints = instance.run("audit", "checkpoint").stdout
    instance.run("keys", "rotate", "signing")
    with bank():
        instance.run("tools", "import", "mcp", config)
        with instance.serve("--config", config):
            rita = PersonClient(instance.url, tokens["rita"])
            facts = use(AgentClient(instance.url, key), rita)
            install_hook(instance, key, folder)
            instance.run("audit", "erase", "--principal", "bob", "--reason", "Asked.", "--yes")
            calls = {
                "row": facts["paid_plan"]["calls"][1],
                "oauth": facts["granted"],
                "erased": facts["erased"],
            }
            for name, call in calls.items():
                receipt = rita.get(f"/audit/calls/{call}/receipt")
                (folder / f"{name}.receipt.json").write_text(receipt.text + "\n", "utf-8")
    (folder / "checkpoints.jsonl").write_text(checkpoints + instance.run("audit", "checkpoint").stdout)
    instance.run("backup", "--unencrypted", folder / "backup.skb")
    return {
        "note": "Every key here was made for these tests, and guards nothing.",
        "agent_key": key,
        "user_tokens": tokens,
        "public_key": understood(receipt)["key"],
        **facts,
    }


def make(folder):
    (folder / "data").mkdir()
    keyfile.write(folder / "data/keys.json", THROWAWAY, replace=False)
    with tempfile.TemporaryDirectory() as scratch, Instance(Path(scratch), SECONDKEY_DATABASE_URL="") as made:
        shutil.copytree(folder / "data", made.folder / "data")
        (folder / "facts.json").write_text(json.dumps(furnish(made, folder), indent=1) + "\n")
        shutil.copy(made.folder / "data/keys.json", folder / "data")
        stored = made.folder / "data/secondkey.sqlite3"
        with closing(sqlite3.connect(stored, isolation_level=None)) as database:
            database.execute("DELETE FROM secondkey_keyholder")  # it names this machine
            database.execute("VACUUM INTO ?", [str(folder / "data/secondkey.sqlite3")])


if __name__ == "__main__":
    make(Path(sys.argv[1]).resolve())
