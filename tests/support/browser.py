"""Chromium, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import lacking

PATIENCE_MS = 30_000
DESKTOP = {"width": 1360, "height": 900}
PHONE = {"width": 375, "height": 740}


@contextmanager
def chromium():
    """A browser. Hold it for one module at most: it keeps an event loop running in this thread."""
    # Django would take that loop as a sign that the test's own queries block a server.
    with mock.patch.dict(os.environ, DJANGO_ALLOW_ASYNC_UNSAFE="1"), sync_playwright() as playwright:
        names = ("chromium", "chromium-browser", "google-chrome")
        found = [*map(shutil.which, names), playwright.chromium.executable_path]
        path = next((each for each in found if each and Path(each).exists()), None)
        if path is None:
            lacking("Chromium")
        expect.set_options(timeout=PATIENCE_MS)
        browser = playwright.chromium.launch(executable_path=path)
        try:
            yield browser
        finally:
            browser.close()


def session_cookie(user):
    from django.conf import settings
    from django.test import Client

    client = Client()
    client.force_login(user)
    name = settings.SESSION_COOKIE_NAME
    return {"name": name, "value": client.cookies[name].value, "url": settings.PUBLIC_URL}


@contextmanager
def watched_page(browser, user=None, **options):
    """A page, signed in as `user` if one is given. A script error or a policy violation fails the test.

    `options` go to Playwright's new_context. Relative addresses lead to the `server` fixture.
    """
    defaults = {"base_url": os.environ.get("SECONDKEY_URL"), "viewport": DESKTOP, "locale": "en-US"}
    context = browser.new_context(**defaults | options)
    context.set_default_timeout(PATIENCE_MS)
    if user is not None:
        context.add_cookies([session_cookie(user)])
    page, faults = context.new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    try:
        yield page
    finally:
        context.close()
    assert not faults


def serious_findings(page):
    """What axe rates serious or critical, as one line each."""
    return [
        f"{finding['id']}: {node['html'][:200]}"
        for finding in Axe().run(page).response["violations"]
        if finding["impact"] in ("serious", "critical")
        for node in finding["nodes"]
    ]


def overflows(page):
    """Whether the page is wider than its window."""
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")
