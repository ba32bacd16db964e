"""The newcomer's story, in Chromium, against the real server, worker and Docker."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from secondkey.demo import database
from tests.support.browser import chromium, watched_page
from tests.support.clients import http
from tests.support.needs import ROOT, lacking
from tests.support.processes import SECONDKEY, Process

pytestmark = [pytest.mark.no_database, pytest.mark.timeout(400)]  # the demo makes a database of its own

LINK = r"(http://127\.0\.0\.1:\d+)/accounts/link/\S+"


def demo(folder, command=SECONDKEY, **settings):
    return Process([*command, "demo", "--port", "0"], cwd=folder, env=os.environ | settings)


def sign_in(page, running):
    page.goto(running.says(LINK)[0])
    page.get_by_role("button", name="Sign in").click()


def open_from_queue(page, summary):
    page.goto("/approvals/")
    page.locator("#queue").get_by_role("link", name=summary).click()
    expect(page.locator("h1")).to_contain_text(summary)


def test_the_newcomers_story(docker_engine, tmp_path):
    with demo(tmp_path) as running, chromium() as browser:
        with watched_page(browser, base_url=running.says(LINK)[1]) as page:
            sign_in(page, running)
            reads = page.locator(".feed tbody tr", has_text="list_my_orders")
            expect(reads.nth(reads.count())).to_be_visible()  # one more flows in, with no reload

            first = running.says(r"A refund is waiting for you: \S+/(call_\w+)")[1]
            open_from_queue(page, "Refund $42.00 on ORD-1001")
            expect(page.locator("#effect")).to_contain_text(re.compile(r"\$0\.00.*\$42\.00", re.DOTALL))
            page.locator(".approve").click()
            expect(page.locator("#standing")).to_contain_text("Succeeded")
            running.says("The agent continues: it reads that ORD-1001 is now partly refunded")
            page.goto(f"/calls/{first}")
            expect(page.locator("main")).to_contain_text("Container sha256:")

            second = running.says(r"changed its order: \S+/(call_\w+)")[1]
            open_from_queue(page, "Refund $50.00 on ORD-1004")
            expect(page.locator("#since")).to_contain_text("refunded_cents")

            page.goto("/audit/")
            for query, found in (
                ("tool:refund_order status:succeeded approver:you", first),
                ("tool:refund_order status:pending_approval", second),
                ("ORD-1003 error:not_found_or_forbidden", "call_"),
            ):
                page.get_by_label("Query", exact=True).fill(query)
                page.keyboard.press("Enter")
                page.wait_for_url(re.compile(query.split(":")[-1]))
                expect(page.locator(f"main tbody a[href*='/{found}']").first).to_be_visible()

        curl = running.says(r"curl .*")[0]
        own = subprocess.run(
            curl, shell=True, capture_output=True, check=True, env=os.environ | {"no_proxy": "*"}
        )
        assert json.loads(own.stdout)["status"] == "pending_approval"
        folder = Path(running.says(r"configuration is in (\S+)\. ")[1])

    assert running.output.count("/accounts/link/") == 1
    assert "Traceback" not in running.output, running.output
    assert not folder.exists()


def test_with_no_docker_the_demo_says_so_and_shows_the_rest_of_the_desk(tmp_path):
    with demo(tmp_path, DOCKER_HOST=f"unix://{tmp_path}/none.sock") as running, chromium() as browser:
        running.says("No Docker engine was found")
        with watched_page(browser, base_url=running.says(LINK)[1]) as page:
            sign_in(page, running)
            expect(page.get_by_text("Not in a container.")).to_be_visible()
            page.goto(running.says(r"A refund is waiting for you: (\S+)")[1])
            page.locator(".approve").click()
            running.says("The first refund: succeeded")

            running.says(r"\[chat\] Approval needed: add_note")  # the last to arrive
            page.goto("/approvals/")
            for words in (
                "1 of 2",
                "untrusted values",
                "not yours",
                "own-confirmation",
                "Unknown outcomes 1",
            ):
                expect(page.locator("main")).to_contain_text(words)
            open_from_queue(page, "Add a note")
            expect(page.locator("#effect .line.added")).to_contain_text("engraved")
            expect(page.get_by_label("through in this run")).to_be_visible()
            if database.postgres_programs():
                open_from_queue(page, "4 rows to update in public.products")
                expect(page.locator("#effect tbody tr").first).to_contain_text("39.00 → 33.15")
                page.locator(".approve").click()
                expect(page.locator("#decided")).to_contain_text("Succeeded")
            page.goto("/catalog/versions/")
            expect(page.locator("main")).to_contain_text("What version 2 changed")
            page.goto("/settings/notifications/")
            expect(page.locator("#deliveries tr", has_text="ledger").last).to_contain_text("Sent")


@pytest.mark.parametrize(("programs", "why"), [(None, "are not installed"), (ROOT, "could not be started")])
def test_with_no_postgresql_the_demo_says_so_and_goes_on(monkeypatch, programs, why):
    monkeypatch.setattr(database, "postgres_programs", lambda: programs)
    said = []

    with database.price_list(said.append) as url:
        assert (url, why in said[0]) == (None, True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo_outside_the_checkout(source, tmp_path):
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        lacking("a git checkout")
    uv, home = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "environment"
    env = os.environ | {"UV_SYSTEM_CERTS": "1"}
    wanted = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [*uv, "build", "--wheel", "--python", sys.executable, "-o", tmp_path, ROOT], env=env, check=True
        )
        (wanted,) = tmp_path.glob("*.whl")
    subprocess.run([*uv, "venv", "--python", sys.executable, home], env=env, check=True)
    install = [
        "pip",
        "install",
        "--python",
        home / "bin" / "python",
        "-c",
        ROOT / "requirements.lock",
        wanted,
    ]
    subprocess.run([*uv, *install], env=env, check=True)

    with demo(tmp_path, [home / "bin" / "secondkey"], DOCKER_HOST=f"unix://{tmp_path}/none.sock") as running:
        running.says("A refund is waiting for you: http")
        page = http().get(running.says(LINK)[0])
        styles = re.findall(r'href="(/static/[^"]+\.css)', page.text)

        assert {http().get(running.says(LINK)[1] + path).status_code for path in styles} == {200}
