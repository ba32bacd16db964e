"""Conventions that the guarantees rest on."""

import ast
import re
import subprocess
import sys

import pytest

from tests.support.needs import ROOT

pytestmark = pytest.mark.no_database

SOURCE = [
    path
    for package in ("accounts", "approvals", "dispatch", "secondkey")
    for path in (ROOT / package).rglob("*.py")
]


def files_that(found):
    return {
        str(path.relative_to(ROOT))
        for path in SOURCE
        if any(map(found, ast.walk(ast.parse(path.read_text()))))
    }


def is_call_to(node, *names):
    return isinstance(node, ast.Call) and ast.unparse(node.func).endswith(names)


def test_only_transitions_changes_a_calls_status():
    def sets_status(node):
        assigned = (
            isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and ast.unparse(node) == "call.status"
        )
        return assigned or (
            is_call_to(node, "update") and any(keyword.arg == "status" for keyword in node.keywords)
        )

    assert files_that(sets_status) == {"dispatch/transitions.py"}


def test_only_intake_makes_a_call():
    def makes_a_call(node):
        return is_call_to(node, "call.save", "Call.objects.create") or (
            isinstance(node, ast.Call) and ast.unparse(node.func) == "Call"
        )

    assert files_that(makes_a_call) == {"dispatch/calls/intake.py"}


def test_only_the_judge_makes_a_start():
    assert files_that(lambda node: is_call_to(node, "Start")) == {"dispatch/policy/judge.py"}


def test_the_judge_needs_no_database_layer():
    script = "import sys, dispatch.policy.judge; sys.exit('django.db' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=False).returncode == 0


def test_every_test_that_the_guarantees_page_names_exists():
    named = re.findall(
        r"`(tests/[\w/]+\.py)(?:::(\w+))?`", (ROOT / "docs/concepts/guarantees.md").read_text()
    )

    assert len(named) > 20
    assert [(file, test) for file, test in named if f"def {test}" not in (ROOT / file).read_text()] == []


def test_every_link_between_the_docs_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
    links = [
        (page, link)
        for page in pages
        for link in re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", page.read_text())
    ]

    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
