import json
from collections import defaultdict

import pytest

from dispatch.configuring.importers.mcp_inspections import inspections_for
from dispatch.configuring.load import load
from dispatch.configuring.loading.pins import write_pins
from tests.support.catalogs import write_config
from tests.support.needs import outside_data

pytestmark = pytest.mark.no_database


def offering(*signatures):
    """From "name needed optional?", with ! after the name of one that says that it writes."""
    pins = {}
    for name, *takes in map(str.split, signatures):
        properties = {each.rstrip("?"): {"type": "string"} for each in takes}
        schema = {
            "type": "object",
            "properties": properties,
            "required": [each for each in takes if "?" not in each],
        }
        hints = {"readOnlyHint": False} if "!" in name else {}
        pins[name.rstrip("!")] = {"name": name.rstrip("!"), "inputSchema": schema, "annotations": hints}
    return pins


@pytest.mark.parametrize(
    ("write", "reads", "reader"),
    [
        ("write_file path content", ["read_file path", "read_text_file path"], "read_text_file"),
        ("jira_updateIssue key title?", ["jira_getIssue key fields?"], "jira_getIssue"),
        ("pods_delete name namespace?", ["pods_get name namespace?"], "pods_get"),
        ("delete_note id", ["get_note! id"], None),
        ("delete_note id", ["get_note"], None),
        ("delete_note id", ["get_note slug"], None),
        ("delete_note id branch?", ["get_note id ref?"], None),
        ("update_user id name?  role?", ["get_user id name?"], None),
        ("update_comment issue_id comment_id body", ["get_comment issue_id"], None),
        ('update_note id a"+b', ["get_note id"], None),
    ],
)
def test_a_write_is_paired_only_with_a_read_of_the_same_thing(write, reads, reader):
    assert inspections_for(offering(write, *reads)).get(write.split()[0], {}).get("tool") == reader


def test_a_write_that_may_append_gets_no_after():
    proposed = inspections_for(offering("write_file path content mode?", "read_file path"))["write_file"]
    assert ("after" in proposed, proposed["missing"]) == (False, "allow")


def test_what_is_proposed_for_public_servers_can_be_applied(tmp_path):
    servers, found = defaultdict(dict), {}
    for name in ("mcp_tools.jsonl", "more/mcp_tools.jsonl"):
        for tool in map(json.loads, outside_data(name).read_text().splitlines()):
            kept = {key: tool[key] for key in ("name", "inputSchema", "annotations") if tool.get(key)}
            servers[tool["server"]][tool["name"]] = kept
    for server, pins in servers.items():
        if proposed := inspections_for(pins):
            used = {*proposed, *(each["tool"] for each in proposed.values())}
            write_pins(tmp_path / "it.tools.json", {name: pins[name] for name in used})
            tools = {name: {"inspect": each} for name, each in proposed.items()}
            load(
                write_config(tmp_path, mcp_servers={"it": {"url": "http://127.0.0.1:1/mcp", "tools": tools}})
            )
            found[server] = proposed
    print(
        json.dumps(
            {
                s: {n: (i["tool"], i.get("after", i.get("edits"))) for n, i in p.items()}
                for s, p in found.items()
            }
        )
    )
    files = found["modelcontextprotocol/servers/filesystem"]
    assert (files["write_file"]["after"], files["edit_file"]["edits"]) == ("args.content", "args.edits")
    assert "after" not in found["wonderwhy-er/DesktopCommanderMCP"]["write_file"]
