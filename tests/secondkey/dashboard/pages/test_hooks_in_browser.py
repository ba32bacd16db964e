import pytest
from playwright.sync_api import expect

from tests.secondkey.dashboard.pages.test_deciding_in_browser import PHONE, on_first_screen, picture
from tests.support.browser import overflows, serious_findings
from tests.support.coding import guarded_machine
from tests.support.reviewing import held_calls

pytestmark = pytest.mark.no_database


def test_a_coding_agents_calls_on_a_phone(cast, tab):
    machine = guarded_machine(cast)
    (machine.project / ".mcp.json").write_text('{\n  "mcpServers": {}\n}\n')
    machine.prompt("Fix the failing test, and push.")
    machine.shell("git push origin main")
    machine.before("Edit", file_path=".mcp.json", old_string="{}", new_string='{"db": {"command": "db"}}')
    machine.shell("pytest -x")
    push, edit, tests = (f"/approvals/{call['id']}" for call in held_calls(cast))

    page = tab(cast.reviewer, push, viewport=PHONE)
    expect(page.locator(".approve")).to_be_enabled()  # the only one: a push cannot be granted
    picture(page, "hook-push")
    expect(page.locator("h1")).to_have_text("git push origin main")
    expect(page.get_by_role("link", name="Edit")).to_have_count(0)

    page.goto(edit)
    picture(page, "hook-edit")
    assert on_first_screen(page, "#by-client")
    assert (overflows(page), serious_findings(page)) == (False, [])

    page.goto(tests)
    allow = page.get_by_role("button", name="Allow this command for this run")
    expect(allow).to_be_enabled()
    picture(page, "hook-command")
    with page.expect_navigation():
        allow.click()
    assert [machine.shell("pytest -x"), machine.shell("pytest -x")] == [None, None]
    page.goto("/approvals/grants/")
    picture(page, "hook-grants")
    expect(page.locator("tbody")).to_contain_text("pytest -x")
