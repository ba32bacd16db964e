"""Make this release's fixtures: python -m tests.released.make

Run it once, at the release. Fixtures of a release that is out are never made again.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from secondkey import keyfile
from tests.support.clients import AgentClient, PersonClient
from tests.support.processes import Instance

PASSPHRASE = "throwaway"
THROWAWAY = keyfile.Keys("11" * 32, "22" * 32, ["33" * 32], ["44" * 32])
CATALOG = {
    "version": 1,
    "tools": {
        "refund": {
            "description": "Refund a fictional order.",
            "effect": "write",
            "input": {"type": "object", "properties": {"cents": {"type": "integer"}}},
            "mock": {"result": {"refunded": True}},
        }
    },
    "rules": [{"name": "all", "then": "allow"}, {"name": "held", "then": "hold", "expires": "3650d"}],
    "budgets": [{"name": "cents", "per": "agent", "amount": "args.cents", "limit": 1000}],
}


def furnish(instance, folder):
    """Returns what the test needs to know."""
    (instance.folder / "secondkey.json").write_text(json.dumps(CATALOG))
    instance.run("apply", "secondkey.json")
    instance.run("secret", "set", "EXAMPLE", stdin="throwaway")
    key = instance.run("agent", "add", "helper", "--acts-for", "*").stdout.strip()
    instance.run("user", "add", "rita", "--role", "reviewer", "--role", "auditor")
    token = instance.run("user", "token", "rita", "--can-vote").stdout.strip()
    agent, reviewer = AgentClient(instance.url, key), PersonClient(instance.url, token)
    with instance.serve():
        done = agent.call("refund", {"cents": 100}, key="first", run="ticket")
        reviewer.approve(done)
        assert agent.outcome(done)["status"] == "succeeded"
        pending = agent.call("refund", {"cents": 200}, run="ticket")
        receipt = reviewer.get(f"/audit/calls/{done['id']}/receipt").json()
        instance.run("backup", folder / "backup.skb", "--passphrase", stdin=PASSPHRASE)
    return {
        "note": "Every key here was made for these tests, and guards nothing.",
        "passphrase": PASSPHRASE,
        "agent_key": key,
        "user_token": token,
        "public_key": receipt["key"],
        "done": done["id"],
        "pending": pending["id"],
        "digest": pending["approval"]["digest"],
        "receipt": receipt,
    }


def make(folder):
    (folder / "data").mkdir(parents=True)
    keyfile.write(folder / "data/keys.json", THROWAWAY, replace=False)
    with tempfile.TemporaryDirectory() as scratch, Instance(Path(scratch), SECONDKEY_DATABASE_URL="") as made:
        shutil.copytree(folder / "data", made.folder / "data")
        (folder / "facts.json").write_text(json.dumps(furnish(made, folder), indent=1) + "\n")
        with closing(
            sqlite3.connect(made.folder / "data/secondkey.sqlite3", isolation_level=None)
        ) as database:
            database.execute("DELETE FROM secondkey_keyholder")  # it names this machine
            database.execute("VACUUM INTO ?", [str(folder / "data/secondkey.sqlite3")])


if __name__ == "__main__":
    make(Path(__file__).resolve().parent / ".".join(version("secondkey").split(".")[:2]))
