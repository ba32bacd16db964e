"""`requirements` on the `process` rung, from wheels that are made here."""

import json
import zipfile

import pytest
from click.testing import CliRunner

from secondkey.cli import main
from tests.support.mcp import guard
from tests.support.needs import ROOT
from tests.support.sandboxes import body, call

pytestmark = [pytest.mark.no_database, pytest.mark.usefixtures("bubblewrap")]


@pytest.fixture
def publish(monkeypatch, tmp_path, open_folder):
    """Puts a release of `greeter` where the installers look, and nothing else. There is no Docker."""
    (wheels := tmp_path / "wheels").mkdir()
    variables = {
        "PIP_NO_INDEX": "1",
        "UV_OFFLINE": "1",
        "UV_NO_CACHE": "1",
        "PIP_FIND_LINKS": wheels,
        "UV_FIND_LINKS": wheels,
    }
    variables |= {
        "SECONDKEY_SANDBOX_PACKAGES": open_folder / "packages",
        "DOCKER_HOST": f"unix://{tmp_path}/absent",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))

    def release(version):
        info = f"greeter-{version}.dist-info"
        files = {
            "greeter.py": f"VERSION = {version}\ndef serve(): import greeter_server",
            "greeter_server.py": (ROOT / "tests/support/mcp_program.py").read_text(),
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: greeter\nVersion: {version}\n",
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{info}/entry_points.txt": "[console_scripts]\ngreeter-server = greeter:serve\n",
            f"{info}/RECORD": "",
        }
        with zipfile.ZipFile(wheels / f"greeter-{version}-py3-none-any.whl", "w") as wheel:
            for name, text in files.items():
                wheel.writestr(name, text)

    release(1)
    return release


def build(cast, *options):
    done = CliRunner().invoke(main, ["sandbox", "build", "--tenant", cast.tenant, *options])
    assert done.exit_code == 0, done.output


def test_they_are_built_with_no_docker_are_read_only_and_an_approval_binds_their_versions(cast, publish):
    sandbox = {"isolation": "process", "requirements": ["greeter"]}
    tool = {"effect": "write", "high_impact": True, "python": "tool.py", "sandbox": sandbox}
    source = "import greeter as g, os\ndef run(args, ctx): return [g.VERSION, os.access(g.__file__, os.W_OK)]"
    cast.apply(
        {"version": 1, "tools": {"greet": tool}, "rules": [{"name": "all", "then": "allow"}]},
        {"tool.py": source},
    )
    assert cast.agent.call("greet")["error"]["code"] == "sandbox_unavailable"

    build(cast)
    held = cast.agent.call("greet")
    publish(2)
    build(cast, "--again")
    cast.reviewer.approve(held)
    again = cast.back_in_review(held)

    assert again["status"] == "pending_approval"
    assert json.loads(cast.approved(again)["content"]) == [2, False]
    assert "ModuleNotFoundError" in call(body("import greeter")).message


def test_an_mcp_server_can_come_from_them(cast, publish):
    sandbox = {"isolation": "process", "requirements": ["greeter==1"]}
    guard(
        cast,
        greeter={"command": ["greeter-server"], "sandbox": sandbox, "tools": {"whoami": {"effect": "read"}}},
    )

    assert cast.agent.call("whoami")["status"] == "succeeded"
