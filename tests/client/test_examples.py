import runpy

import pytest

from dispatch.models import Call
from tests.support.needs import ROOT
from tests.support.reviewing import reviewing
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database

FOLDER = ROOT / "examples" / "agents"


@pytest.mark.parametrize("program", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_waits_for_approval_and_then_has_one_effect(program, cast, monkeypatch, capsys):
    cast.apply((FOLDER / "secondkey.yaml").read_text())
    monkeypatch.setenv("SECONDKEY_KEY", cast.agent.bearer)
    printed = []

    def once_announced(_):
        return eventually(
            lambda: printed.append(capsys.readouterr().out) or "/approvals/call_" in "".join(printed)
        )

    with reviewing(cast, once_announced) as seen:
        runpy.run_path(str(program))
    (call,) = Call.objects.filter(tenant=cast.tenant)
    assert (call.id, call.status, call.attempts) == (seen[0]["id"], "succeeded", 1)
