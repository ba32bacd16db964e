import pytest

from accounts.actions import add_user
from tests.support.oauth import Browser, guard_mail, mail_provider


@pytest.fixture
def mail():
    with mail_provider() as running:
        yield running


@pytest.fixture
def ada(cast):
    """Her browser. She can sign in, and has no role."""
    user = add_user(cast.tenant, "ada", roles=[], actor="cli")
    with Browser(user) as browser:
        browser.user = user
        yield browser


@pytest.fixture
def connected(cast, mail, ada):
    guard_mail(cast, mail)
    ada.connect(cast.agent.call("me", {})["connect_url"])
    mail.grants.clear()
