"""The descriptions in the OpenAPI document."""

import json
import re

import pytest

from dispatch.api.responses import STATUSES
from dispatch.policy.endings import Status
from secondkey.api import api
from secondkey_common.prose import unwrapped
from tests.support.needs import ROOT

pytestmark = pytest.mark.no_database


def test_the_served_document_describes_every_route_and_has_no_links_to_the_manual():
    document = api.get_openapi_schema()
    routes = [route for methods in document["paths"].values() for route in methods.values()]

    assert all(route["description"] for route in routes)
    assert {tag for route in routes for tag in route["tags"]} == {tag["name"] for tag in document["tags"]}
    assert re.findall(r"\]\(|\.md\b", json.dumps(document)) == []


def test_every_status_and_every_code_of_a_refusal_is_described():
    source = "\n".join(path.read_text() for path in (ROOT / "dispatch").rglob("*.py"))
    refusals = set(re.findall(r'\b(denied|invalid)\(\s*"(\w+)"', source))

    assert STATUSES.keys() == set(Status)
    assert len(refusals) > 8
    assert [code for status, code in refusals if f"`{code}`" not in STATUSES[status][1]] == []


def test_only_paragraphs_and_list_items_are_unwrapped():
    kept = "| a | b |\n|---|---|\n| c | d |\n\n```sh\none\ntwo\n```"

    assert unwrapped(f"One\ntwo.\n\n- a\n  b\n- c\n\n{kept}") == f"One two.\n\n- a b\n- c\n\n{kept}"
