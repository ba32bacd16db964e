import io
import runpy
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout

import pytest

from dispatch.models import Call
from tests.support.needs import ROOT
from tests.support.reviewing import held_calls, review
from tests.support.waiting import eventually

pytestmark = pytest.mark.no_database

FOLDER = ROOT / "examples" / "agents"


@pytest.mark.parametrize("program", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_waits_for_approval_and_then_has_one_effect(program, cast, monkeypatch):
    cast.apply((FOLDER / "secondkey.yaml").read_text())
    monkeypatch.setenv("SECONDKEY_KEY", cast.agent.bearer)
    printed = io.StringIO()

    def approve_once_announced():
        try:
            eventually(lambda: "/approvals/call_" in printed.getvalue(), 150)
        finally:
            seen = review(cast, lambda _: True)  # either way, or the program would wait for ever
        return seen

    assert held_calls(cast) == []
    with ThreadPoolExecutor(1) as pool, redirect_stdout(printed):
        approving = pool.submit(approve_once_announced)
        runpy.run_path(str(program))
    (call,) = Call.objects.filter(tenant=cast.tenant)
    assert (call.id, call.status, call.attempts) == (approving.result()[0]["id"], "succeeded", 1)
