from contextlib import ExitStack

import pytest
from django.test import Client

from tests.support.browser import chromium, watched_page


@pytest.fixture
def visitor():
    """`visitor(person)` is a client that is signed in as them."""

    def sign_in(person):
        client = Client(headers={"host": "127.0.0.1"})
        client.force_login(person.user)
        return client

    return sign_in


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def tab(browser):
    """`tab(person, path)` is a browser tab of theirs, once it has connected."""
    with ExitStack() as stack:

        def open_tab(person, path=None, **options):
            page = stack.enter_context(watched_page(browser, person.user, **options))
            if path:
                page.goto(path)
                page.wait_for_selector("body[data-connection=live]")
            return page

        yield open_tab
