"""Every release's data folder and backup must open, and go on working. make.py makes them."""

import json
import shutil
from importlib.metadata import version
from pathlib import Path

import pytest

from audit.proof.checking import check_receipt
from tests.released.clock import set_clock
from tests.support.clients import AgentClient, PersonClient
from tests.support.processes import Instance

RELEASES = {path.parent.name: path.parent for path in sorted(Path(__file__).parent.glob("*/facts.json"))}


def check(instance, release):
    facts = facts_of(release)
    set_clock(instance, RELEASES[release])
    instance.serve()
    agent, reviewer = (
        AgentClient(instance.url, facts["agent_key"]),
        PersonClient(instance.url, facts["user_token"]),
    )

    repeated = agent.call("refund", {"cents": 100}, key="first", run="ticket")
    assert (repeated["id"], repeated["data"]) == (facts["done"], {"refunded": True})
    pending = {"id": facts["pending"]}
    shown = reviewer.approval(pending)
    assert (shown["arguments"], shown["digest"]) == ({"cents": 200}, facts["digest"])
    assert reviewer.approve(pending, digest=facts["digest"]).status_code == 200
    assert agent.outcome(pending)["status"] == "succeeded"
    assert agent.call("refund", {"cents": 701})["error"]["code"] == "budget_exhausted"

    fresh = [reviewer.get(f"/audit/calls/{facts[name]}/receipt").json() for name in ("done", "pending")]
    for receipt in (facts["receipt"], *fresh):
        assert check_receipt(receipt, [facts["public_key"]])
    (instance.folder / "kept").write_text(json.dumps(facts["receipt"]["checkpoint"]))
    instance.run("audit", "verify", "--checkpoint", "kept")


def facts_of(release):
    return json.loads((RELEASES[release] / "facts.json").read_text())


@pytest.mark.no_database
def test_this_release_has_left_its_fixtures():
    assert ".".join(version("secondkey").split(".")[:2]) in RELEASES


@pytest.mark.no_database
@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_data_folder_opens(release, tmp_path):
    shutil.copytree(RELEASES[release] / "data", tmp_path / "data")
    with Instance(tmp_path, SECONDKEY_DATABASE_URL="") as instance:
        check(instance, release)


@pytest.mark.parametrize("release", RELEASES)
def test_a_releases_backup_restores(release, tmp_path):
    with Instance(tmp_path) as instance:
        set_clock(instance, RELEASES[release])
        instance.run("restore", RELEASES[release] / "backup.skb", stdin=facts_of(release)["passphrase"])
        instance.run("freeze", "--writes", "--lift")
        check(instance, release)
