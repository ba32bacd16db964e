"""Files, on a server made with the official SDK, guarded by an import alone."""

import json
import re
import shlex
import sys

import pytest

from dispatch.catalog.problems import BadFile
from dispatch.configuring.apply import apply_file
from dispatch.kinds.mcp.missing import says_missing
from tests.support.mcp import ScriptedServer, guard, import_mcp, text
from tests.support.needs import ROOT
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database

GUIDE = (ROOT / "docs/guides/files.md").read_text()


@pytest.fixture
def notes(cast):
    """The folder, after the guide's import."""
    (folder := cast.folder / "notes").mkdir()
    line = re.search(r"^secondkey tools import mcp (.*)", GUIDE, re.MULTILINE)[1]
    here = {"$(which python)": sys.executable, "$PWD/notes": folder, "$PWD": ROOT / "examples/files"}
    for name, value in here.items():
        line = line.replace(name, str(value))
    imported = import_mcp(cast, None, *shlex.split(line))
    assert "write_file is previewed with read_text_file" in imported.output
    apply_file(cast.tenant, cast.folder / "secondkey.yaml", actor="cli")
    return folder


def shown(cast, call):
    preview = cast.reviewer.approval(call)["preview"]
    assert preview["inferred"]
    return preview["summary"], preview["before"], preview["after"]


def test_the_guide_creates_a_file_and_an_edit_comes_back_when_its_file_changes(cast, notes):
    assert (
        re.search(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)[1] in (cast.folder / "secondkey.yaml").read_text()
    )
    (hours := notes / "hours.txt").write_text("Open from nine to five.\n")
    agent = cast.new_agent("writer", roles=["writer"])
    bodies = re.findall(r"^propose '(.*)'$", GUIDE, re.MULTILINE)
    create, edit = (agent.post("/calls", content=body).json() for body in bodies)

    assert shown(cast, create) == ("Create menu.txt", None, "Tea\n")
    assert not (notes / "menu.txt").exists()
    cast.reviewer.approve(create)
    assert (agent.outcome(create)["status"], (notes / "menu.txt").read_text()) == ("succeeded", "Tea\n")

    assert shown(cast, edit) == ("Edit hours.txt", "Open from nine to five.\n", "Open from nine to six.\n")
    hours.write_text(changed := "Open from nine to five.\nClosed on Friday.\n")
    cast.reviewer.approve(edit)
    edit = back(agent, edit)
    assert shown(cast, edit)[1:] == (hours.read_text(), changed.replace("five", "six"))
    cast.reviewer.approve(edit)
    assert (agent.outcome(edit)["status"], hours.read_text()) == ("succeeded", changed.replace("five", "six"))


def back(agent, call):
    now = eventually(lambda: (now := agent.now(call))["status"] not in ("queued", "running") and now)
    assert now["status"] == "pending_approval"
    return now


def test_only_a_file_that_is_not_there_is_shown_as_new(cast, notes):
    agent = cast.new_agent("writer", roles=["writer"])

    def write(path):
        return agent.call("write_file", {"path": path, "content": "new"})

    for name, content in {"empty": "", "a.json": '{ "a":  1 }\r\n', "error": "File not found"}.items():
        (notes / name).write_bytes(content.encode())
        assert shown(cast, write(name)) == (f"Overwrite {name}", content, "new")

    (notes / "not found").mkdir()
    (notes / "binary").write_bytes(b"\xff\xfe")
    for path in ("not found", "binary", "../does not exist", "binary/ENOENT"):
        refused = write(path)
        assert (refused["status"], refused["approval"]) == ("failed", None), path

    held = write("./not found.txt")
    assert shown(cast, held) == ("Create ./not found.txt", None, "new")
    (notes / "not found.txt").write_text("someone's")
    cast.reviewer.approve(held)
    assert shown(cast, back(agent, held)) == ("Overwrite ./not found.txt", "someone's", "new")

    edits = [{"oldText": "absent", "newText": "x"}]
    assert agent.call("edit_file", {"path": "nothing", "edits": edits})["status"] == "failed"
    loose = agent.call("edit_file", {"path": "error", "edits": edits})
    assert shown(cast, loose) == ("Edit error", "File not found", "File not found")


@pytest.mark.parametrize(
    ("error", "is_missing"),
    [
        # The reference server's, from its lib.ts and from Node.
        ("ENOENT: no such file or directory, open '/srv/docs/a.txt'", True),
        ("Error: ENOENT: no such file or directory, open '/srv/docs/a.txt'", True),
        ("Parent directory does not exist: /srv/docs", False),
        ("Access denied - path outside allowed directories: /docs/a.txt not in /not found", False),
        ("EACCES: permission denied, open '/srv/no such file/docs/a.txt'", False),
        ("EISDIR: illegal operation on a directory, read", False),
        ("MCP error -32602: Tool read_text_file not found", False),
        # Others'.
        ("open /srv/docs/a.txt: no such file or directory", True),
        ("File not found: docs/a.txt", True),
        ("File 'docs/a.txt' does not exist.", True),
        ("File not found: token.json", False),
        ("File not found or access denied", False),
        ("Bucket not found", False),
        ("spawn pdftotext ENOENT", False),
        ("ENOENT: no such file or directory, open '/home/me/.config/token.json'", False),
        ("ENOENT: no such file or directory, open '/srv/otherdocs/a.txt'", False),
        ("Error executing tool read_text_file", False),
        ({"error": "not found"}, False),
    ],
)
def test_an_error_means_missing_only_if_it_says_so_of_that_file(error, is_missing):
    assert says_missing(error, "read_text_file", {"path": "docs/a.txt"}) is is_missing


def test_missing_when_takes_the_place_of_the_known_sentences(cast):
    inspect = {"tool": "read_note", "args": '{"id": args.id}', "after": "args.text"}
    inspect |= {"missing": "allow", "missing_when": 'result == "No entry for " + args.id'}
    with ScriptedServer() as server:
        guard(cast, board=server.entry(write_note={"inspect": inspect}))

        def write(id, **answer):
            server.faults.append(lambda handler: handler.answer(**answer))
            return cast.agent.call("write_note", {"id": id, "text": "new"})["status"]

        assert write("a", result={**text("No entry for a"), "isError": True}) == "pending_approval"
        assert write("b", result={**text("Note not found"), "isError": True}) == "failed"
        assert write("c", error={"code": -32602, "message": "No entry for c"}) == "failed"

        del inspect["missing"]
        with pytest.raises(BadFile, match="no effect without `missing: allow`"):
            guard(cast, board=server.entry(write_note={"inspect": inspect}))


def test_an_imported_update_shows_old_and_new_unless_the_read_has_other_fields(cast):
    def tool(name, *more):
        properties = {each: {"type": "string"} for each in ("id", *more)}
        return {"name": name, "inputSchema": {"type": "object", "properties": properties, "required": ["id"]}}

    with ScriptedServer() as server:
        offered = [tool("get_note"), tool("update_note", "title", "body"), tool("delete_note")]
        server.tools = {each["name"]: each for each in offered}
        import_mcp(cast, None, "--server", "board", "--url", server.url)
        apply_file(cast.tenant, cast.folder / "secondkey.yaml", actor="cli")
        note = {"title": "Old", "body": "Kept"}
        for id, read, before, after in [
            ("1", json.dumps(note), {"title": "Old"}, {"title": "New"}),
            ("2", json.dumps({"note": note}), {"note": note}, {"note": note}),
            ("3", "Title: Old", "Title: Old", "Title: Old"),
        ]:
            server.note = read
            held = cast.agent.call("update_note", {"id": id, "title": "New"})
            assert shown(cast, held) == (f"Update note {id}", before, after)
        assert shown(cast, cast.agent.call("delete_note", {"id": "4"})) == (
            "Delete note 4",
            "Title: Old",
            None,
        )

        listed = {"version": 1, "mcp_servers": {"other": {"url": server.url}}}
        assert (
            "      update_note:\n        inspect:\n          tool: get_note"
            in import_mcp(cast, listed).output
        )
        assert json.loads((cast.folder / "secondkey.yaml").read_text()) == listed
