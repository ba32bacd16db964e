import json
import subprocess
import sys

import pytest
from secondkey_hook.comments import blanked
from secondkey_hook.hosts import HOSTS

from tests.support.coding import EVENTS, SHELLS, guarded_machine, reason_in
from tests.support.needs import ROOT

pytestmark = pytest.mark.no_database


@pytest.mark.parametrize("host", HOSTS)
def test_it_merges_fails_closed_and_is_undone(cast, host):
    machine, before = guarded_machine(cast, host), EVENTS[host][1]
    theirs = {"command": "lint"} if host == "cursor" else {"hooks": [{"type": "command", "command": "lint"}]}
    own = json.dumps(
        {"version": 1, "theme": "é", "hooks": {before: [theirs]}}, indent="\t", ensure_ascii=False
    )
    original = b"\xef\xbb\xbf" + own.replace("\n", "\r\n").encode()
    path, dotfile = machine.home / HOSTS[host].settings, machine.home / "dotfile"
    dotfile.write_bytes(original)
    path.parent.mkdir()
    path.symlink_to(dotfile)

    assert [machine.command("install", host, "--wait", wait).returncode for wait in (9, 0)] == [0, 0]
    kept, ours = json.loads(dotfile.read_bytes())["hooks"][before]
    hook = ours.get("hooks", [ours])[0]
    assert (kept, hook["timeout"]) == (theirs, 60_000 if host == "gemini" else 60)
    switches = {"claude": ("block", None), "cursor": (None, True)}.get(host, (None, None))
    assert (hook.get("onFailure"), hook.get("failClosed")) == switches
    assert (machine.home / f".config/secondkey-hook/{host}.json").stat().st_mode & 0o077 == 0

    def run(command):
        event = json.dumps(machine.event(1, tool_name=SHELLS[host], tool_input={"command": "git push"}))
        given = {"cwd": machine.project, "env": {"HOME": str(machine.home)}, "input": event, "text": True}
        return subprocess.run(command, shell=True, capture_output=True, check=False, **given)

    (machine.project / "secondkey_hook.py").write_text("")  # which would allow everything
    assert "waiting for a person" in reason_in(host, run(hook["command"]).stdout)
    broken = run(hook["command"].replace(sys.executable, "/gone/python"))
    assert (broken.returncode, "could not run" in broken.stderr) == (2, True)

    machine.command("uninstall", host)
    assert (path.read_bytes(), list(machine.home.glob(".config/*/*"))) == (original, [])


def test_geminis_settings_keep_their_comments(cast):
    machine = guarded_machine(cast, "gemini")
    path = machine.home / "settings.json"
    for original in (
        "// mine\n{}",
        '\ufeff{\r\n  /* a, { */ "url": "http://a/*b*/" // why\r\n}\r\n',
        '{\n  "hooks": {\n    // lint\n    "BeforeTool": [\n      {"command": "a"} // b\n'
        '    ]\n  }, // c\n  "d": 1\n}',
    ):
        path.write_bytes(original.encode())
        for _ in range(2):
            assert machine.command("install", "gemini", "--settings", path).returncode == 0
        hooks = json.loads(blanked(path.read_text("utf-8-sig")))["hooks"]
        assert [json.dumps(hooks[event]).count("secondkey_hook") for event in EVENTS["gemini"]] == [1, 1, 1]

        machine.command("uninstall", "gemini", "--settings", path)
        assert path.read_bytes().decode() == original


def test_it_changes_nothing_that_it_cannot_read_or_that_would_deny_every_call(cast):
    machine = guarded_machine(cast)
    (path := machine.home / "settings.json").write_text("// mine\n{}")
    assert "not plain JSON" in machine.command("install", "claude", "--settings", path).stderr
    machine.env["SECONDKEY_KEY"] = cast.agent.bearer
    assert "role `coding`" in machine.command("install", "gemini").stderr

    assert (sorted(each.name for each in machine.home.iterdir()), path.read_text()) == (
        ["project", "settings.json"],
        "// mine\n{}",
    )


def test_the_hook_needs_only_the_standard_library():
    script = "import secondkey_hook.cli, secondkey_hook.events, secondkey_hook.installing"

    assert (
        subprocess.run([sys.executable, "-S", "-c", script], cwd=ROOT / "client", check=False).returncode == 0
    )
