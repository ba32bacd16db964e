"""Keys are rotated under a running server, by a command that has only its own copy of keys.json."""

import json
import os
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx2
import pytest

from audit.proof.checking import check_receipt
from secondkey import keyfile
from tests.support.processes import Instance
from tests.support.shop import WatchedShop

# Run in the instance. Prints the second factor's secret, having made one if there is none.
SECOND_FACTOR = """
from secondkey.startup import open_data
open_data(create=True)
from accounts import vault
from accounts.models import User
from allauth.mfa.models import Authenticator
made = {"data": {"secret": vault.encrypt("a TOTP secret")}}
row, _ = Authenticator.objects.get_or_create(user=User.objects.get(), type="totp", defaults=made)
print(vault.decrypt(row.data["secret"]))
"""


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with (
        WatchedShop() as shop,
        Instance(tmp_path_factory.mktemp("live"), SECONDKEY_LEASE_SECONDS="5") as made,
    ):
        made.guard(shop)
        made.server, made.keys = made.serve(), made.folder / "data/keys.json"
        yield made


def second_factor(instance):
    command = [sys.executable, "-c", SECOND_FACTOR]
    return subprocess.check_output(command, env=os.environ | instance.settings, text=True).strip()


def elsewhere(live, folder):
    """Another data folder on the same database, as another machine would have."""
    other = Instance(folder, **{**live.settings, "SECONDKEY_DATA": str(folder / "data")})
    (folder / "data").mkdir()
    (folder / "data/secondkey.sqlite3").symlink_to(live.folder / "data/secondkey.sqlite3")
    return other


def test_a_new_data_folder_is_refused_by_a_database_that_has_other_keys(live, tmp_path):
    refused = elsewhere(live, tmp_path).run("agent", "add", "stranger", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "keys.json is missing" in refused.stderr

    keyfile.load_or_create(tmp_path / "data/keys.json")
    refused = Instance(tmp_path, **{**live.settings, "SECONDKEY_DATA": str(tmp_path / "data")}).run(
        "agent", "list", check=False
    )
    assert "not the ones that this database was made with" in refused.stderr


def test_the_encryption_key_waits_for_every_process_resumes_and_loses_nothing(live, tmp_path):
    other, before = elsewhere(live, tmp_path), keyfile.load(live.keys)
    shutil.copy(live.keys, tmp_path / "data")
    pending, calls, done = live.agent.refund(1), [], threading.Event()
    second_factor(live)

    stopped = other.run("keys", "rotate", "encryption", "--wait", "0", check=False)
    assert (stopped.returncode, f"process {live.server.popen.pid} " in stopped.stderr) == (1, True)
    staged = keyfile.load(tmp_path / "data/keys.json")
    assert staged.encryption[:1] == before.encryption  # nothing is written with a key that the server lacks

    def keep_calling():
        while not done.wait(0.2):
            calls.append(live.agent.call("echo", {"number": len(calls)}, run=f"run-{len(calls)}"))

    keyfile.write(live.keys, staged, replace=True)
    caller = threading.Thread(target=keep_calling)
    caller.start()
    try:
        assert "cut short" in live.run("keys", "rotate", "encryption").stderr
    finally:
        done.set()
        caller.join()

    after = keyfile.load(live.keys)
    assert (after.encryption, after.incoming) == (staged.encryption[1:], {})
    assert "not of the same date" in other.run("agent", "list", check=False).stderr
    live.server.stop()
    live.server = live.serve()  # a process that has never had the old key
    assert [live.agent.now(call)["data"]["body"] for call in calls] == [
        {"number": n} for n in range(len(calls))
    ]
    live.reviewer.approve(pending)
    assert live.agent.outcome(pending)["status"] == "succeeded"
    assert second_factor(live) == "a TOTP secret"


@pytest.mark.no_database
def test_after_the_signing_key_old_checkpoints_hold_and_new_receipts_have_the_new_key(live):
    path = f"/audit/calls/{live.agent.call('echo', {})['id']}/receipt"
    old = live.reviewer.get(path).json()
    (live.folder / "kept").write_text(json.dumps(old["checkpoint"]))

    live.run("keys", "rotate", "signing")

    new_key, old_key = live.run("audit", "key", "--all").stdout.split()
    assert check_receipt(old, [old_key])
    assert check_receipt(live.reviewer.get(path).json(), [new_key])
    live.run("audit", "verify", "--checkpoint", "kept")


@pytest.mark.no_database
def test_the_session_key_signs_everyone_out_and_the_hashing_key_says_why_it_stays(live):
    def signed_in():
        return browser.get(f"{live.url}/accounts/").status_code == 200

    before = keyfile.load(live.keys)
    with sign_in(live) as browser:
        assert signed_in()
        live.run("keys", "rotate", "session")
        assert not signed_in()

    assert "would run twice" in live.run("keys", "rotate", "hashing", check=False).stderr
    after = keyfile.load(live.keys)
    assert (after.session != before.session, after.hashing) == (True, before.hashing)


@contextmanager
def sign_in(instance):
    instance.run("user", "add", "una", "--role", "reviewer")  # one with no second factor
    link = instance.run("user", "link", "una").stdout.strip()
    with httpx2.Client(trust_env=False, timeout=60) as browser:
        browser.get(link)
        browser.post(link, data={"csrfmiddlewaretoken": browser.cookies["csrftoken"]})
        yield browser
