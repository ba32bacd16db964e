"""Settings, as operators give them."""

import re

import pytest
from django.core.exceptions import ImproperlyConfigured

from dispatch.kinds.sandboxed.sandboxes import sandbox_settings
from secondkey.environment import Environment
from tests.support.needs import ROOT

pytestmark = pytest.mark.no_database


def test_the_settings_page_names_every_variable_in_the_source():
    packages = ("accounts", "approvals", "audit", "client", "dispatch", "sandbox", "secondkey")
    source = "\n".join(path.read_text() for each in packages for path in (ROOT / each).rglob("*.py"))
    named = set(re.findall(r"SECONDKEY_[A-Z_]*[A-Z]\b", source))
    page = (ROOT / "docs/reference/settings.md").read_text()

    assert len(named) > 20
    assert {name for name in named if f"`{name}`" not in page} == set()


def test_a_blank_variable_is_unset(monkeypatch):
    monkeypatch.setenv("SECONDKEY_MAX_TOOLS", " ")

    assert Environment.read().max_tools == 5000


def test_only_the_exact_names_are_read(monkeypatch):
    given = {
        "SECONDKEY_MAX_NESTING": " 7\n",
        "SECONDKEY_SANDBOX_POOL": "0",
        "SECONDKEY_GVISOR_RUNTIME": "mine",
    }
    for name, text in (given | dict.fromkeys(["secondkey_max_tools", "MAX_TOOLS", "max_tools"], "1")).items():
        monkeypatch.setenv(name, text)
    read, sandboxes = Environment.read(), sandbox_settings()

    assert (read.max_nesting, read.max_tools) == (7, 5000)
    assert (sandboxes.pool_size, sandboxes.gvisor_runtime, sandboxes.most_running) == (0, "mine", 8)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("SECONDKEY_MAX_TOOLS", "5,000", "must be a whole number, not '5,000'."),
        ("SECONDKEY_LEASE_SECONDS", "-1", "must be a whole number, not '-1'."),
        ("SECONDKEY_URL", "example", "must look like https://secondkey.example, not 'example'."),
        ("SECONDKEY_REDIS_URL", "me:hush@host", "must begin with redis:// or, for TLS, rediss://."),
    ],
)
def test_a_bad_value_names_its_variable_and_no_secret(monkeypatch, name, text, said):
    monkeypatch.setenv(name, text)
    with pytest.raises(ImproperlyConfigured) as caught:
        Environment.read()

    assert str(caught.value) == f"{name} {said}"
