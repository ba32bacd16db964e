"""Each agent's tools as the gateway is told of them."""

import json

import pytest
from secondkey_hook.hosts import HOSTS
from secondkey_hook.tools import call_of

pytestmark = pytest.mark.no_database


@pytest.fixture
def look(tmp_path):
    (tmp_path / "a.py").write_text("one\ntwo\nthree\ntwo\n")

    def proposed(name, given, host="claude", **more):
        call = call_of({"tool_name": name, "tool_input": given, "cwd": str(tmp_path), **more}, HOSTS[host])
        return {"tool": call.tool, **call.look()}

    return proposed


def patch(*lines):
    return {"command": "\n".join(["*** Begin Patch", *lines, "*** End Patch\n"])}


@pytest.mark.parametrize(
    ("name", "given", "after"),
    [
        ("Write", {"file_path": "a.py", "content": "new"}, "new"),
        ("Write", {"path": "a.py", "contents": "new"}, "new"),
        ("write_file", {"file_path": "a.py", "content": "new"}, "new"),
        (
            "Edit",
            {"file_path": "a.py", "old_string": "two", "new_string": "2", "replace_all": True},
            "one\n2\nthree\n2\n",
        ),
        ("StrReplace", {"path": "a.py", "old_string": "one", "new_string": "1"}, "1\ntwo\nthree\ntwo\n"),
        (
            "replace",
            {"file_path": "a.py", "old_string": "t", "new_string": "", "allow_multiple": True},
            "one\nwo\nhree\nwo\n",
        ),
        ("apply_patch", patch("*** Update File: a.py", "@@ three", "-two", "+2"), "one\ntwo\nthree\n2\n"),
        (
            "apply_patch",
            patch("*** Update File: a.py", "@@", "-two ", "+2", "*** End of File"),
            "one\ntwo\nthree\n2\n",
        ),
        (
            "apply_patch",
            patch("*** Update File: a.py", " one", "+1", "@@", "+end"),
            "one\n1\ntwo\nthree\ntwo\nend\n",
        ),
        ("Delete", {"path": "a.py"}, None),
    ],
)
def test_every_way_of_changing_a_file_has_its_diff(look, name, given, after):
    preview = look(name, given)["preview"]

    assert (preview["before"], preview["after"].get("text")) == ({"text": "one\ntwo\nthree\ntwo\n"}, after)


def test_a_patch_names_every_file_that_it_adds_moves_or_deletes(look, tmp_path):
    given = patch("*** Add File: b", "+b", "*** Update File: a.py", "*** Move to: ../c", "@@", "-one", "+1")
    call = look("apply_patch", given)

    assert call["arguments"]["paths"] == [
        str(tmp_path / "b"),
        str(tmp_path / "a.py"),
        str(tmp_path.parent / "c"),
    ]
    assert call["preview"]["after"] == {"b": "b\n", str(tmp_path.parent / "c"): "1\ntwo\nthree\ntwo\n"}


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("apply_patch", patch("*** Add File: b", "+b", "  *** Add File: .git/config", "+x")),
        ("apply_patch", patch("*** Environment ID: far", "*** Add File: b", "+b")),
        ("Write", {"file_path": "a.py", "path": "/etc/a", "content": ""}),
        ("Bash", {"command": ["ls"]}),
        ("Bash", {"command": "ls", "shell": "./mine"}),
        ("web_fetch", {"prompt": "that page"}),
    ],
)
def test_what_could_be_read_in_two_ways_is_another_tool(look, name, given):
    assert look(name, given)["tool"] == "other"


def test_a_diff_that_cannot_be_worked_out_is_not_guessed_and_the_hash_still_binds(look, tmp_path):
    given = {"file_path": "a.py", "old_string": "two", "new_string": "2"}
    first = look("Edit", given)["preview"]
    (tmp_path / "a.py").write_bytes(b"\0")

    assert (first["summary"], "after" in first) == ("Change a.py, with no diff", False)
    assert look("Edit", given)["preview"]["version"] != first["version"]


@pytest.mark.parametrize("name", [".env", ".pgpass", ".kube/config"])
def test_what_a_file_of_secrets_holds_stays_on_the_machine(look, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("COLOUR=mauve\n")

    assert "mauve" not in json.dumps(look("Write", {"file_path": name, "content": "A=1"}))


def test_codex_runs_a_command_in_the_folder_that_its_transcript_names(look, tmp_path):
    item = {"type": "function_call", "call_id": "call_1", "arguments": json.dumps({"workdir": "/srv"})}
    (transcript := tmp_path / "rollout.jsonl").write_text(json.dumps({"payload": item}) + "\n")

    call = look("Bash", {"command": "ls"}, "codex", tool_use_id="call_1", transcript_path=str(transcript))
    assert call["arguments"]["cwd"] == "/srv"


def test_a_home_folder_is_no_workspace(look, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    assert look("Read", {"file_path": "a.py"})["arguments"]["workspace"] == []
