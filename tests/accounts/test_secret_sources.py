import os

import pytest

from accounts.secrets import read_secret
from tests.support.commands import secondkey

ORDER = {"order": "ORDER-1"}


def set_from(tenant, *options):
    return secondkey("secret", "set", "SHOP_TOKEN", "--tenant", tenant, *options)


def test_a_file_that_kubernetes_replaces_is_used_at_the_next_call(cast, shop, tmp_path):
    cast.guard(shop)
    (tmp_path / "old").write_text("an-old-token\n")
    (tmp_path / "new").write_text(f"{shop.token}\n")
    (mounted := tmp_path / "token").symlink_to("old")
    set_from(cast.tenant, "--from-file", mounted)
    assert cast.agent.call("get_order", ORDER)["status"] == "failed"

    mounted.unlink()
    assert cast.agent.call("get_order", ORDER)["error"]["code"] == "missing_secret"
    mounted.symlink_to("new")

    assert cast.agent.call("get_order", ORDER, run="later")["status"] == "succeeded"
    assert cast.agent.call("send", {"n": 3, "text": shop.token})["status"] == "succeeded"
    assert shop.token not in str(cast.events())
    assert f"file {mounted}" in secondkey("secret", "list", "--tenant", cast.tenant).stdout


@pytest.mark.parametrize(
    ("data", "value"),
    [
        (b"\xef\xbb\xbfvalue\r\n", "value"),
        ("value\r\n".encode("utf-16"), "value"),
        (b"two\nlines\n", "two\nlines"),
        (b"\n", None),
        (b"\x80binary", None),
        (b"x" * 70_000, None),
        (None, None),
    ],
    ids=["BOM", "UTF-16", "lines", "blank", "binary", "large", "pipe"],
)
def test_a_file_gives_its_text_or_counts_as_unset(tenant, tmp_path, data, value):
    file = tmp_path / "token"
    file.write_bytes(data) if data else os.mkfifo(file)

    said = set_from(tenant, "--from-file", file).stderr

    assert (read_secret(tenant, "SHOP_TOKEN"), "no usable value" in said) == (value, value is None)


def test_a_variable_is_read_from_the_process_that_uses_it(tenant, monkeypatch):
    assert "with no $" in set_from(tenant, "--from-env", "$FROM_VAULT").stderr
    set_from(tenant, "--from-env", "FROM_VAULT")
    assert read_secret(tenant, "SHOP_TOKEN") is None

    monkeypatch.setenv("FROM_VAULT", "value")

    assert read_secret(tenant, "SHOP_TOKEN") == "value"
