"""What a reviewer is shown of an imported write."""

import pytest

from tests.support.catalogs import open_session
from tests.support.descriptions import ID, TEXT, answering, body, having

pytestmark = pytest.mark.no_database

NUMBER = {"type": "integer"}
WRITABLE = having(email=TEXT, replicas=NUMBER)
THING = having(id=TEXT | {"readOnly": True}, email=TEXT, replicas=NUMBER, friendly_name=TEXT)
STORED = {"id": "1", "email": "old@a.example", "replicas": 2, "friendly_name": "Old"}
ITEM = {"parameters": [ID], "get": answering(THING)}
FORM = "application/x-www-form-urlencoded"


@pytest.fixture
def previewed(imported, upstream):
    upstream.routes["GET /v1/things/1"] = (200, STORED)

    def preview(paths, name, **args):
        tool = imported({"/things/{id}": ITEM} | paths)[0][name]
        assert tool.input.errors(args) == []
        found = open_session(tool.kind, args).inspect()
        assert not found.refusal
        return found

    return preview


def on_item(method, operation):
    return {"/things/{id}": ITEM | {method: {"operationId": "it", **operation}}}


@pytest.mark.parametrize(
    ("method", "operation", "args", "before", "after"),
    [
        (
            "put",
            body(WRITABLE),
            {"email": "new"},
            {"email": "old@a.example", "replicas": 2},
            {"email": "new"},
        ),
        ("put", body({"type": "object"}), {"body": {"email": "new"}}, STORED, {"email": "new"}),
        ("patch", body(WRITABLE), {"replicas": 3}, {"replicas": 2}, {"replicas": 3}),
        (
            "patch",
            body({"type": "object"}, "application/merge-patch+json"),
            {"body": {"replicas": None}},
            {"replicas": 2},
            {},
        ),
        (
            "post",
            body(having(FriendlyName=TEXT, Pin=TEXT), FORM),
            {"FriendlyName": "New", "Pin": "1"},
            {"friendly_name": "Old"},
            {"friendly_name": "New", "Pin": "1"},
        ),
        (
            "patch",
            body({"type": "array"}, "application/json-patch+json"),
            {"body": [{"op": "move", "from": "/email", "path": "/mail"}]},
            {"email": "old@a.example"},
            {"mail": "old@a.example"},
        ),
        (
            "patch",
            body({"type": "array"}, "application/json-patch+json"),
            {"body": [{"op": "remove", "path": "/absent"}]},
            None,
            None,
        ),
        (
            "post",
            body(having(email={"type": "array"}, replicas=NUMBER), FORM),
            {"email": [], "replicas": 3},
            {"replicas": 2},
            {"replicas": 3},
        ),
        ("delete", {}, {}, STORED, None),
    ],
)
def test_a_change_shows_old_and_new_and_says_that_it_is_inferred(
    previewed, method, operation, args, before, after
):
    found = previewed(on_item(method, operation), "it", id="1", **args)
    assert (found.before, found.after, found.inferred) == (before, after, True)


def test_an_action_is_not_taken_for_an_update(previewed):
    refund = {"parameters": [ID], "post": {"operationId": "it", **body(WRITABLE)}}
    found = previewed({"/things/{id}/refund": refund}, "it", id="1", replicas=1)
    assert (found.summary, found.resource, found.before, found.after) == (
        "Refund thing 1",
        STORED,
        None,
        None,
    )


@pytest.mark.parametrize(
    ("args", "resource", "binding"),
    [
        ({"thing_id": "1"}, STORED, ""),
        ({"thing_id": "absent"}, None, ""),
        ({"thing_id": "a/b"}, None, "arguments"),
        ({}, None, "arguments"),
    ],
)
def test_a_creation_shows_what_will_exist_and_inspects_the_parent_that_it_names(
    previewed, args, resource, binding
):
    create = {"operationId": "it", **body(having(thing_id=TEXT, amount=NUMBER))}
    found = previewed({"/refunds": {"post": create}}, "it", amount=5, **args)
    assert (found.summary, found.before, found.after) == ("Create a refund", None, {"amount": 5, **args})
    assert (found.resource, found.binding) == (resource, binding)


def test_creations_with_no_parent_do_not_wait_for_one_another(previewed):
    paths = {"/notes": {"post": {"operationId": "it", **body(WRITABLE)}}}
    assert len({previewed(paths, "it", replicas=number).id for number in (1, 1, 2)}) == 2


def test_a_read_that_needs_another_credential_is_no_inspection(imported):
    schemes = {name: {"type": "http", "scheme": "bearer"} for name in ("admin", "user")}
    item = ITEM | {"get": {"security": [{"admin": []}]}, "delete": {"security": [{"user": []}]}}
    tools, _ = imported({"/things/{id}": item}, components={"securitySchemes": schemes})
    assert tools["delete_things_id"].binding == "arguments"


@pytest.mark.parametrize(
    ("method", "path", "headline"),
    [
        ("post", "/customers/{id}", "Update customer 1"),
        ("delete", "/payment_methods/{id}.json", "Delete payment method 1"),
        ("post", "/addresses/{id}/entries", "Create an entry for address 1"),
        ("delete", "/customers/{id}/discount", "Delete the discount of customer 1"),
        ("post", "/batches/{id}:cancel", "Cancel batch 1"),
        ("post", "/projects/{id}/certificates/activate", "Activate the certificates of project 1"),
        ("post", "/invoices/{id}/apply_balance", "Apply balance for invoice 1"),
    ],
)
def test_a_headline_is_a_sentence(previewed, method, path, headline):
    operation = {"operationId": "it", "summary": f"{method.upper()} {path}"}
    assert previewed({path: {"parameters": [ID], method: operation}}, "it", id="1").summary == headline


def test_a_declared_trial_mode_is_used_and_is_not_the_models_to_choose(imported):
    trial = {"parameters": [{"name": "validate_only", "in": "query", "schema": {"type": "boolean"}}]}
    item = ITEM | {
        "patch": trial | body(WRITABLE) | answering(THING),
        "put": trial | body(WRITABLE),
        "delete": trial,
    }
    tools, _ = imported({"/things/{id}": item})
    patch = tools["patch_things_id"].config.http.inspect

    assert (patch.dry_run.query, patch.volatile, patch.inferred) == (
        {"validate_only": "true"},
        ["after.id"],
        False,
    )
    assert [name for name, tool in tools.items() if tool.kind.tries] == ["patch_things_id"]
    assert not any("validate_only" in tool.input.names for tool in tools.values())
