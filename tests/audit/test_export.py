import csv
import io
import json
import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.search import export, finder
from tests.audit.intruder import audit
from tests.audit.stories import add_call, search
from tests.support.clients import http

FORMULAS = [
    "=1+1",
    "+1",
    "-1",
    "@SUM(A1)",
    " =1",
    "\t=1",
    "\r=1",
    "\n=1",
    "\uff1d1",
    "a;=1",
    'a;"=1',
    "a\n@x",
]


@given(st.text('=+-@;\t\r\n "a', max_size=8))
def test_no_text_starts_a_formula_however_a_spreadsheet_splits_it(text):
    safe = export.cell(text)
    assert safe.replace("'", "") == text
    assert not any(re.match(r'[\s"]*[=+\-@]', part) for part in re.split("[;\t\r\n]", safe))


def test_csv_keeps_text_as_text_and_numbers_as_numbers(tenant, tmp_path):
    for formula in FORMULAS:
        add_call(tenant, principal=formula, arguments={"note": 'é, "x"'})
    assert audit(tenant, "export", "--output", tmp_path / "calls.csv").stderr == "Exported 12 calls.\n"
    rows = list(
        csv.DictReader(io.StringIO((tmp_path / "calls.csv").read_bytes().decode("utf-8-sig"), newline=""))
    )
    assert [row["principal"].replace("'", "") for row in rows] == FORMULAS[::-1]
    assert all("'" in row["principal"] for row in rows)
    assert (json.loads(rows[0]["arguments"]), rows[0]["run_ms"]) == ({"note": 'é, "x"'}, "4.5")


def test_json_lines_are_the_records_that_search_gives_and_the_export_is_an_event(tenant, monkeypatch):
    monkeypatch.setattr(finder, "BATCH", 2)
    for number in range(7):
        add_call(tenant, arguments={"n": number, "text": "a\u2028b\x85c\n"})
    lines = audit(tenant, "export", "-args.n<2").stdout.splitlines()
    assert list(map(json.loads, lines)) == search(tenant, "args.n>=2")
    assert len(lines) == 5
    [event] = map(json.loads, audit(tenant, "search", "--json", "kind:audit.exported").stdout.splitlines())
    assert (event["actor"], event["payload"]) == (
        "cli",
        {"what": "calls", "format": "jsonl", "query": "-args.n<2"},
    )
    assert "audit.exported" in audit(tenant, "export", "--events", "--format", "csv").stdout


def test_a_failed_export_leaves_an_earlier_file_alone(tenant, tmp_path):
    (tmp_path / "out.jsonl").write_text("earlier")
    assert audit(tenant, "export", "tol:x", "--output", tmp_path / "out.jsonl").exit_code == 1
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.jsonl", "earlier")]
    assert search(tenant, "", "events") == []


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_the_server_sends_the_first_rows_before_it_has_read_the_last(cast, monkeypatch, format):
    ids, first_arrived, load = [add_call(cast.tenant) for _ in range(3)], threading.Event(), finder.load
    loads = []

    def load_only_once_the_first_has_arrived(plan, keys):
        assert not loads or first_arrived.wait(30)
        loads.append(keys)
        return load(plan, keys)

    monkeypatch.setattr(finder, "BATCH", 1)
    monkeypatch.setattr(finder, "load", load_only_once_the_first_has_arrived)
    address, headers = (
        f"{cast.auditor.url}/api/v1/audit/export",
        {"Authorization": f"Bearer {cast.auditor.bearer}"},
    )
    seen = []
    with http().stream("GET", address, params={"format": format}, headers=headers) as response:
        assert response.headers["Content-Disposition"].endswith(f'.{format}"')
        for line in response.iter_lines():
            if seen := seen + re.findall(r"call_[0-9a-f]{24}", line):
                first_arrived.set()
    assert seen == ids[::-1]
    assert [kind for kind, _ in cast.events()].count("audit.exported") == 1
