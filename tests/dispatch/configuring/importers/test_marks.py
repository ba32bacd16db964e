import pytest

from dispatch.configuring.importers.marks import marks_for
from dispatch.values.schemas import input_schema

pytestmark = pytest.mark.no_database

TEXT = {"type": "string"}
LETTER = {
    "$defs": {
        "person": {"type": "object", "properties": {"address": {**TEXT, "format": "email"}, "age": TEXT}}
    },
    "properties": {
        "to": {"type": "array", "items": TEXT},
        "copies": {"type": "array", "items": {"$ref": "#/$defs/person"}},
        "htmlBody": {"anyOf": [TEXT, {"type": "null"}]},
        "callback_url": TEXT,
        "send_email": {"type": "boolean"},
        "channel": {**TEXT, "enum": ["post", "mail"]},
        "valid_to": TEXT,
        "file_id": {"type": "integer"},
    },
    "required": ["file_id"],
}


def test_marks_come_from_names_and_formats():
    assert marks_for("send_letter", input_schema(LETTER), is_write=True) == {
        "to": "destination",
        "htmlBody": "text",
        "callback_url": "destination",
        "copies.address": "destination",
    }


def test_a_read_has_only_its_links_marked():
    assert marks_for("find_cancel_reasons", input_schema(LETTER), is_write=False) == {
        "callback_url": "destination"
    }


@pytest.mark.parametrize(("name", "deletes"), [("deleteFile", False), ("files", True)])
def test_what_is_deleted_is_a_commitment(name, deletes):
    assert marks_for(name, input_schema(LETTER), is_write=True, deletes=deletes)["file_id"] == "commitment"
