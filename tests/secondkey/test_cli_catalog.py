import re

from click.testing import CliRunner

from dispatch.catalog.in_force import current_catalog
from dispatch.configuring.load import load_file
from secondkey.cli import main
from tests.support.needs import ROOT


def secondkey(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_the_starter_works_at_once_and_holds_a_write_after_its_untrusted_result(cast, tmp_path):
    path = tmp_path / "new" / "secondkey.yaml"
    assert secondkey("init", path.parent).exit_code == 0
    result = secondkey("apply", path, "--tenant", cast.tenant)
    assert (result.exit_code, result.stderr) == (0, "")
    assert "+ tool get_ticket" in result.stdout
    assert "teapot" in cast.agent.call("get_ticket", {"number": 1}, run="read")["content"]
    assert cast.new_agent("stranger", roles=[]).call("get_ticket", {"number": 1})["status"] == "invalid"

    cast.apply(path.read_text().replace("\ntools:\n", "\ntools:\n  send: {effect: write, mock: {}}\n"))
    assert cast.agent.call("send", run="read")["status"] == "pending_approval"
    assert cast.agent.call("send", run="fresh")["status"] == "succeeded"


def test_the_starters_commented_tool_applies_once_uncommented(tmp_path):
    secondkey("init", tmp_path)
    path = tmp_path / "secondkey.yaml"
    text = re.sub(r"(?m)^  # (refund_order:|  )", r"  \1", path.read_text())
    path.write_text(re.sub(r"(?m)^# (credentials:|  shop:)", r"\1", text))
    assert load_file(path).config.tools["refund_order"].http.credential == "shop"


def test_init_never_overwrites(tmp_path):
    (tmp_path / "secondkey.yaml").write_text("mine")
    result = secondkey("init", tmp_path)
    assert (result.exit_code, (tmp_path / "secondkey.yaml").read_text()) == (1, "mine")
    assert "already exists" in result.stderr


def test_a_dry_run_and_a_repeat_say_that_nothing_was_stored(tenant, tmp_path):
    secondkey("init", tmp_path)
    command = ("apply", tmp_path / "secondkey.yaml", "--tenant", tenant)
    assert "Nothing was stored" in secondkey(*command, "--dry-run").stdout
    assert current_catalog(tenant).tools == {}
    assert "Applied catalog 1" in secondkey(*command).stdout
    assert "No changes" in secondkey(*command).stdout


def test_a_bad_file_goes_to_stderr_with_a_failing_exit(tenant, tmp_path):
    result = secondkey("apply", tmp_path / "absent.yaml", "--tenant", tenant)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "absent.yaml: cannot be read" in result.stderr


def test_the_whole_files_in_the_manual_apply(tmp_path):
    pages = [(ROOT / "docs/reference" / name).read_text() for name in ("catalog.md", "http-tools.md")]
    examples = [text for page in pages for text in re.findall(r"(?s)```yaml\n(version: 1.*?)```", page)]
    assert examples
    for text in examples:
        (tmp_path / "s.yaml").write_text(text)
        assert load_file(tmp_path / "s.yaml").config.tools


def test_every_example_bounds_its_amounts():
    folders = ("docs", "examples", "dispatch/configuring", "secondkey/demo")
    paths = [path for each in folders for path in (ROOT / each).rglob("*") if path.suffix in (".md", ".yaml")]
    text = "\n".join(path.read_text() for path in (ROOT / "README.md", *paths))
    amounts = re.findall(r"\b(?:cents|amount|percent|replicas): \{type[^}]*", text)
    assert amounts
    assert [each for each in amounts if "minimum" not in each or "maximum" not in each] == []
