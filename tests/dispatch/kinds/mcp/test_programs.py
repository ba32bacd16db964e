"""Servers that are programs in a sandbox."""

import subprocess

import pytest

from accounts.actions import set_secret
from dispatch.kinds.sandboxed import sandboxes
from tests.support.mcp import guard, import_mcp
from tests.support.needs import ROOT, lacking

pytestmark = pytest.mark.no_database

SOURCE = (ROOT / "tests/support/mcp_program.py").read_text()
READS = {name: {"effect": "read"} for name in ("whoami", "large", "chatter", "read_file")}
WRITES = {name: {"high_impact": False} for name in ("crash", "leave", "refuse")}


def program(isolation="none", **sandbox):
    tools = READS | WRITES | {"stall": {"high_impact": False, "timeout": 2}}
    return {
        "command": ["python3", "-c", SOURCE],
        "sandbox": {"isolation": isolation, **sandbox},
        "tools": tools,
    }


def started(agent, **envelope):
    """Differs for each start of the program."""
    return agent.call("whoami", **envelope)["data"]["started"]


def test_git_holds_a_commit_at_its_staged_diff_and_sends_it_back_when_more_is_staged(cast, tmp_path):
    repository = tmp_path / "repository"

    def git(*arguments):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *who, "-C", repository, *arguments], text=True)

    def stage(name):
        (repository / name).write_text(f"The text of {name}\n")
        git("add", name)

    repository.mkdir()
    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "Begin")
    inspect = {"tool": "git_diff_staged", "args": '{"repo_path": args.repo_path}', "id": "args.repo_path"}
    tools = {"git_status": {"effect": "read"}, "git_commit": {"inspect": inspect}}
    guard(cast, git={"command": ["mcp-server-git"], "sandbox": {"isolation": "none"}, "tools": tools})

    stage("one.txt")
    assert "one.txt" in cast.agent.call("git_status", {"repo_path": str(repository)}, wait=120)["content"]
    held = cast.agent.call("git_commit", {"repo_path": str(repository), "message": "Add notes"}, wait=120)
    assert "+The text of one.txt" in cast.reviewer.approval(held)["preview"]["after"]

    stage("two.txt")
    cast.reviewer.approve(held)
    again = cast.back_in_review(held)
    assert again["status"] == "pending_approval"
    assert "+The text of two.txt" in cast.reviewer.approval(again)["preview"]["after"]
    assert git("log", "--format=%s") == "Begin\n"

    assert cast.approved(again)["status"] == "succeeded"
    assert git("log", "--format=%s") == "Add notes\nBegin\n"


def test_the_time_server_answers(cast):
    tools = {"convert_time": {"effect": "read"}}
    guard(cast, time={"command": ["mcp-server-time"], "sandbox": {"isolation": "none"}, "tools": tools})
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    assert (
        "T21:00:00"
        in cast.agent.call("convert_time", {**zones, "time": "12:00"}, wait=120)["data"]["target"]["datetime"]
    )
    assert cast.agent.call("convert_time", {**zones, "time": "noon"})["status"] == "failed"


def test_a_confined_server_sees_only_what_is_mounted(cast):
    if sandboxes.best_isolation() == "none":
        lacking("bubblewrap")
    guard(cast, program=program("process", mounts=[{"source": "/etc/group", "target": "/given/group"}]))
    seen = [
        cast.agent.call("read_file", {"path": path})["content"] for path in ("/given/group", "/etc/group")
    ]
    assert seen == ["True", "False"]


def test_a_program_is_kept_for_its_tenant_alone_and_until_its_secret_changes(cast, outsiders):
    outsiders.folder.mkdir()
    for each in (cast, outsiders):
        set_secret(each.tenant, "TOKEN", "short", actor="cli")
        guard(each, program=program(env={"TOKEN": {"secret": "TOKEN"}}))
    assert started(cast.agent, run="a") == started(cast.agent, run="b") != started(outsiders.agent)
    set_secret(cast.tenant, "TOKEN", "rather longer", actor="cli")
    assert cast.agent.call("whoami")["data"]["token_length"] == 13


@pytest.mark.parametrize(("settings", "copies"), [({}, 3), ({"stateless": True}, 1)])
def test_principals_share_a_program_only_if_it_is_stateless(cast, settings, copies):
    guard(cast, program=program() | settings)
    assert len({started(cast.agent, on_behalf_of=each) for each in ("ada", "ben", None, "ada")}) == copies


@pytest.mark.parametrize(("lifetime", "starts"), [("run", 2), ("call", 3)])
def test_a_shorter_lifetime_shares_less(cast, lifetime, starts):
    guard(cast, program=program(lifetime=lifetime))
    assert len({started(cast.agent, run=run) for run in "aab"}) == starts


def test_a_program_that_ends_is_started_again_and_a_write_with_no_result_is_unknown(cast):
    guard(cast, program=program())
    tools = ("leave", "refuse", "crash", "stall", "whoami")
    statuses = [cast.agent.call(tool)["status"] for tool in tools]
    assert statuses == ["succeeded", "unknown", "unknown", "unknown", "succeeded"]


def test_a_programs_noise_questions_and_large_answers_do_no_harm(cast):
    guard(cast, program=program(output="1MB"))
    assert cast.agent.call("chatter")["data"]["error"]["code"] == -32601
    assert cast.agent.call("large", {"size": 500_000})["truncated"]
    assert "more than 1" in cast.agent.call("large", {"size": 2_000_000})["error"]["message"]
    assert started(cast.agent)


def test_importing_a_program_that_cannot_start_shows_why_and_writes_nothing(cast):
    command = """python3 -c 'raise SystemExit("No token was given.")'"""
    imported = import_mcp(cast, None, "--server", "broken", "--command", command, "--isolation", "none")
    assert (imported.exit_code, "No token was given." in imported.output) == (1, True)
    assert list(cast.folder.iterdir()) == []


def test_importing_a_program_that_is_not_found_says_where_it_must_be(cast):
    imported = import_mcp(cast, None, "--server", "absent", "--command", "./absent", "--isolation", "none")
    assert (imported.exit_code, "must be on PATH" in imported.output) == (1, True)
