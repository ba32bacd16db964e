"""What each command does where there is no instance, as when SECONDKEY_DATA is mistyped."""

import json
import os
import pty
import shutil
import time

import click
import psycopg
import pytest

from secondkey.cli import main
from tests.support.forks import Forks
from tests.support.needs import ROOT
from tests.support.ports import free_port
from tests.support.processes import Instance

SETS_UP = {
    *("apply", "serve", "worker", "restore", "demo", "tenant add", "agent add", "user add", "user invite"),
    *("secret set", "tools import mcp"),
}
NEEDS_NONE = {"init", "connect", "policy test", "tools import openapi"}
# Any other command must refuse. These are the arguments of those that need more than one name.
ARGUMENTS = {
    "agent change": "x --role y",
    "agent trust": "x --issuer https://issuer.invalid --client y",
    "audit erase": "--principal x --yes",
    "freeze": "--writes",
    "keys rotate": "session",
    "tenant change": "default --second-factor required",
    "user change": "x --role admin",
}


def commands(group, *path):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, *path, name)
        else:
            yield " ".join([*path, name]), command


def is_untouched(instance):
    if url := instance.settings["SECONDKEY_DATABASE_URL"]:
        with psycopg.connect(url) as database:
            assert not database.execute("SELECT 1 FROM pg_tables WHERE schemaname = 'public'").fetchall()
    return not (instance.folder / "data").exists()


@pytest.mark.best_on_postgres
def test_every_command_that_sets_nothing_up_refuses_and_creates_nothing(tmp_path):
    nowhere, every = Instance(tmp_path), dict(commands(main))
    assert set(every) > SETS_UP | NEEDS_NONE
    (file := tmp_path / "file").touch()
    said = {}
    with Forks(tmp_path, nowhere.settings | {"DOCKER_HOST": f"unix://{tmp_path}/no-engine"}) as forks:
        for name in sorted(set(every) - SETS_UP - NEEDS_NONE):
            needed = [
                each for each in every[name].params if isinstance(each, click.Argument) and each.required
            ]
            arguments = ARGUMENTS[name].split() if name in ARGUMENTS else [file] * len(needed)
            said[name] = forks.start(*name.split(), *arguments)
            said[name].wait()
        taken = {
            n: each.output
            for n, each in said.items()
            if not each.status or "no Secondkey instance" not in each.output
        }

    assert taken == {}
    assert is_untouched(nowhere)


def test_checking_a_file_needs_no_instance_and_makes_none(tmp_path):
    nowhere, release = Instance(tmp_path), ROOT / "tests/released/0.1"
    assert (
        "no instance in"
        in nowhere.run("apply", ROOT / "dispatch/configuring/starter.yaml", "--dry-run").stdout
    )
    passphrase = json.loads((release / "facts.json").read_text())["passphrase"]
    nowhere.run("restore", release / "backup.skb", "--check", stdin=passphrase)
    assert is_untouched(nowhere)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with Instance(tmp_path_factory.mktemp("made")) as instance:
        instance.first = instance.serve()
        yield instance


def test_a_new_instance_is_announced_once_and_is_served_by_one_process(made):
    assert "Made a new instance in" in made.first.output
    assert str(made.folder / "data") in made.first.output
    assert "Made a new" not in made.run("agent", "add", "helper").stderr

    second = made.start("serve", "--port", str(free_port()))
    second.says("Another `secondkey serve` is using")
    assert second.popen.wait(60) == 1


def test_a_backup_is_unencrypted_only_when_that_is_asked_for(made):
    for options, cause in [((), "No backup was made"), (("--passphrase", "--unencrypted"), "not both")]:
        refused = made.run("backup", "new", *options, stdin="echo the rest of a script\n", check=False)
        assert (refused.returncode > 0, cause in refused.stderr) == (True, True)
    assert not (made.folder / "new").exists()

    keyboard, terminal = pty.openpty()
    asking = made.start("backup", "new", stdin=terminal, start_new_session=True).popen
    while asking.poll() is None:  # each prompt discards what was typed before it
        os.write(keyboard, b"open sesame\n")
        time.sleep(0.5)
    os.close(keyboard)
    os.close(terminal)
    assert "passphrase is needed" in made.run("restore", "new", "--check", stdin="", check=False).stderr
    assert "is whole:" in made.run("restore", "new", "--check", stdin="open sesame").stderr
    assert "unencrypted" in made.run("backup", "new", "--unencrypted").stderr
    assert "unencrypted" in made.run("restore", "new", "--check").stderr


def test_a_backup_replaces_its_own_instances_and_no_others(made):
    theirs = shutil.copy(ROOT / "tests/released/0.1/backup.skb", made.folder / "theirs")
    before = theirs.read_bytes()
    assert "left alone" in made.run("backup", "--unencrypted", "theirs", check=False).stderr
    assert theirs.read_bytes() == before
    made.run("backup", "ours", "--passphrase", stdin="open sesame")
    made.run("backup", "--unencrypted", "ours")
