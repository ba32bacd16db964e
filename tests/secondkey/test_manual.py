"""The README's example, the tutorial, and the schema that editors use."""

import json
import re
import subprocess
import sys

import pytest
from click.testing import CliRunner
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from accounts.actions import set_secret
from secondkey.cli import main
from tests.support.clients import http
from tests.support.needs import ROOT
from tests.support.ports import free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database


def example_in(page):
    return re.search(r"(?s)```yaml\n(.*?)```", (ROOT / page).read_text())[1]


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_first_examples_apply_with_no_warning(tenant, tmp_path, page):
    set_secret(tenant, "LIBRARY_TOKEN", "practice", actor="cli")
    (path := tmp_path / "secondkey.yaml").write_text(example_in(page))
    result = CliRunner().invoke(main, ["apply", str(path), "--tenant", tenant])
    assert (result.exit_code, result.stderr) == (0, "")


def test_the_tutorials_call_is_held_and_then_changes_the_loan(cast):
    port, token = str(free_port()), {"Authorization": "Bearer practice"}
    set_secret(cast.tenant, "LIBRARY_TOKEN", "practice", actor="cli")
    cast.apply(example_in("docs/tutorial.md").replace("8100", port))
    body = json.loads(re.search(r"-d '(.*)'", (ROOT / "docs/tutorial.md").read_text())[1])
    agent = cast.new_agent("librarian", roles=["librarian"])
    command = [sys.executable, ROOT / "examples/openapi/service.py", port]
    with subprocess.Popen(command, env={"LIBRARY_TOKEN": "practice"}) as library:
        try:
            held = eventually(lambda: (call := agent.post("/calls", body).json())["approval"] and call)
            assert cast.reviewer.approval(held)["preview"]["summary"] == "Extend the loan of Middlemarch"
            cast.reviewer.approve(held)
            assert agent.outcome(held)["status"] == "succeeded"
            assert http().get(f"http://127.0.0.1:{port}/loans/1", headers=token).json()["due"] == "2027-02-01"
        finally:
            library.kill()


def test_the_schema_that_init_writes_takes_every_example_and_refuses_a_slip(tmp_path):
    CliRunner().invoke(main, ["init", str(tmp_path)])
    schema = json.loads((tmp_path / "secondkey.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    folders = ("examples", "secondkey/demo", "tests/released")
    paths = [path for each in folders for path in (ROOT / each).rglob("secondkey.yaml")]
    texts = [path.read_text() for path in (*paths, *(ROOT / "dispatch/configuring").glob("*.yaml"))]
    pages = (page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    texts += [text for page in pages for text in re.findall(r"(?s)```yaml\n(version: 1.*?)```", page)]

    def faults(text):
        document = json.loads(json.dumps(YAML(typ="safe").load(text), default=str))  # dates are text
        return [each.message for each in Draft202012Validator(schema).iter_errors(document)]

    assert len(texts) > 15
    assert [fault for text in texts for fault in faults(text)] == []
    assert "'efect' was unexpected" in str(faults("tools: {it: {efect: read}}"))
