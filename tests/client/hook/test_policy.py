"""The policy of `secondkey init --for coding`, on what the hook would send from a real folder."""

import subprocess
from pathlib import Path

import pytest
from secondkey_hook import searches
from secondkey_hook.hosts import HOSTS
from secondkey_hook.tools import call_of

from dispatch.calls.job import circumstances
from dispatch.catalog.in_force import current_catalog
from dispatch.models import Run
from dispatch.policy.facts import Facts
from dispatch.policy.rules import decide
from tests.support.coding import guarded_machine
from tests.support.commands import secondkey

pytestmark = pytest.mark.no_database

FILES = ("README.md", ".env", "src/app.py", "config/server.pem", "odd/-oREADME.md", "deep/a", ".git/notes")
FILES += (".env.local", "home/.pgpass", "src/inner/a")
LINKS = {"outside-link": "..", "inside-link": "README.md", "innocent.txt": ".env", "deep/up": "../../notes"}
LINKS["nested-link"] = "src/inner"


@pytest.fixture
def holds(cast, monkeypatch):
    machine = guarded_machine(cast)
    monkeypatch.setenv("HOME", str(machine.home))
    for name in (*FILES, "../notes"):
        (machine.project / name).parent.mkdir(exist_ok=True)
        (machine.project / name).write_text("a\n")
    for name, target in LINKS.items():
        (machine.project / name).symlink_to(target)
    (machine.project / ".gitignore").write_text(".env*\n*.pem\nhome/\n")
    subprocess.run(["git", "init", "-q", machine.project], check=True)
    tools, known = current_catalog(cast.tenant).tools, circumstances(machine.agent.row, Run())

    def of(name, **given):
        given = {key: value.replace("PROJECT", str(machine.project)) for key, value in given.items()}
        call = call_of({"tool_name": name, "tool_input": given, "cwd": str(machine.project)}, HOSTS["codex"])
        tool = tools[call.tool]
        decision = decide(tool.policy, Facts(args=call.look()["arguments"], tool=tool.facts, **known))
        assert not decision.denial, (given, decision)
        return decision.stopped_by or ["none"]

    return of


def test_each_line_meets_the_rule_that_it_is_listed_under(holds):
    wrong, rule = [], None
    for line in Path(__file__).with_name("lines.txt").read_text().splitlines()[1:]:
        if line.startswith("[") and " " not in line:
            rule = line.strip("[]")
        elif line and rule not in (met := holds("Bash", command=line.replace("⏎", "\n"))):
            wrong.append(f"{line}: {met}, not {rule}")

    assert not wrong, "\n".join(wrong)


def test_a_huge_line_is_held_and_not_denied(holds):
    lines = ["ls;" * 5000, "cat " + " ".join(map(str, range(499))), "cd a;" * 40, "echo " + "a" * 900_000]

    assert [holds("Bash", command=line) for line in lines] == [
        ["command"],
        ["none"],
        ["command"],
        ["command"],
    ]


def test_edits_in_the_workspace_pass_but_for_files_that_hold_secrets_or_run_programs(holds):
    expected = {
        "none": "src/app.py new/file.txt .gitignore .github/workflows/ci.yml .env.example CLAUDE.md "
        "back\\slash .claude/worktrees/fix/app.py inside-link",
        "outside-workspace": "../notes ~/notes /etc/hosts outside-link/new deep/up PROJECT-other/a",
        "secrets": ".env config/server.pem innocent.txt",
        "git-internals": ".git/config .Git/hooks/pre-push sub/.git sub/HEAD .husky/pre-commit",
        "agent-settings": ".claude/settings.json .claude/settings.local.json .claude/hooks/a.sh "
        ".codex/config.toml .codex/hooks.json .cursor/hooks.json "
        ".gemini/settings.json .mcp.json secondkey.yaml .venv/bin/git .ignore",
    }
    listed = {path: [rule] for rule, paths in expected.items() for path in paths.split()}

    assert {path: holds("Write", file_path=path, content="") for path in listed} == listed


def test_reads_and_searches(holds):
    assert holds("Read", file_path="src/app.py") == holds("Grep", pattern="KEY", glob="*.py") == ["none"]
    assert holds("Glob", pattern="**/*") == holds("Grep", pattern="/etc", glob="*.{ts,tsx}") == ["none"]
    assert holds("Read", file_path="innocent.txt") == holds("Grep", pattern="KEY", glob="*") == ["secrets"]
    assert holds("Glob", pattern="../**") == holds("list_directory", dir_path="/") == ["outside-workspace"]


def test_a_search_is_held_if_it_would_reach_a_secret(holds):
    for glob in ("*.py .env", "*.py,.env", "{.e,x}nv", "*.{pem,py}", ".e[n]v"):
        assert holds("Grep", pattern="KEY", glob=glob) == ["secrets"], glob
    assert holds("grep_search", pattern="KEY", no_ignore="true") == ["secrets"]
    assert holds("read_many_files", include="config") == ["secrets"]
    assert holds("Grep", pattern="KEY") == ["none"]

    (Path.home() / "project/.gitignore").write_text("")
    assert holds("Grep", pattern="KEY") == holds("Bash", command="rg KEY") == ["secrets"]


@pytest.mark.parametrize("after", ["status", "add -A", "update-index --assume-unchanged secrets.yaml"])
def test_a_tracked_file_of_secrets_is_guarded_once_it_differs_from_its_commit(holds, after):
    project = Path.home() / "project"

    def git(words):
        subprocess.run(
            ["git", "-c", "user.name=a", "-c", "user.email=a@a.test", *words.split()], cwd=project, check=True
        )

    def met(*lines):
        return {rule for line in lines for rule in holds("Bash", command=line)}

    printing = ("rg KEY", "git diff", "git diff HEAD", "git grep KEY", "git status -sv", "git -C src diff")
    printing += ("git diff -- src :/", "git diff --stat -p", "git grep src", "git diff secret*")
    (project / "secrets.yaml").write_text("KEY: fill this in\n")
    git("add secrets.yaml src README.md")
    git("commit -qm first")
    assert met(*printing[:-1]) == {"none"}

    (project / "secrets.yaml").write_text("KEY: real\n")
    git(after)
    assert [line for line in printing if met(line) != {"secrets"}] == []
    assert holds("Grep", pattern="KEY") == ["secrets"]
    assert met("git status", "git diff --stat", "git diff HEAD -- src", "rg KEY src", "git log") == {"none"}


def test_a_folder_that_cannot_be_looked_through_is_taken_to_hold_secrets(holds, monkeypatch):
    lines = ("git diff", "grep -r KEY src")
    assert [holds("Bash", command=line) for line in lines] == [["none"]] * 2
    monkeypatch.setattr(searches, "GIT_SECONDS", 0)
    monkeypatch.setattr(searches, "WALK_SECONDS", 0)
    assert [holds("Bash", command=line) for line in lines] == [["secrets"]] * 2
    assert holds("Grep", pattern="KEY", path="src", glob="*.local") == ["secrets"]


@pytest.mark.parametrize(
    ("path", "rule"),
    [
        ("target/classes/.env.staging", "secrets"),
        (".venv/.env.staging", "secrets"),
        (".venv/lib/python3.13/site-packages/sample/.env.staging", "none"),
        ("node_modules/sample/.env.staging", "none"),
    ],
)
def test_a_search_reaches_secrets_in_every_folder_but_those_of_published_packages(holds, path, rule):
    file = Path.home() / "project" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("KEY=real\n")

    assert holds("Bash", command="grep -r --include='*.staging' KEY .") == [rule]


def test_a_link_is_followed_however_it_is_hidden(holds):
    assert holds("Bash", command=f"cat {'./' * 600}innocent.txt") == ["secrets"]
    assert "outside-workspace" in holds("Bash", command=f"ls {'-C . ' * 9}; cd deep; cat up")


def test_init_writes_a_file_that_applies_with_no_warning(cast, tmp_path):
    assert "secondkey-hook install" in secondkey("init", tmp_path, "--for", "coding").output

    assert (
        "warning"
        not in secondkey("apply", tmp_path / "secondkey.yaml", "--tenant", cast.tenant).output.lower()
    )
