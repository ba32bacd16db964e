import base64
import json
from datetime import datetime

import pytest

from dispatch.catalog.kind import Attachment, Failure, Success
from dispatch.kinds.results import EMPTY, KEPT_BYTES, MOST_ATTACHED_BYTES, Result, shape
from dispatch.values.redaction import Redactor
from tests.support.offline import tool_of

pytestmark = pytest.mark.no_database

CALLER = {"principal": {"id": "ada"}, "agent": {"name": "bot", "roles": []}}
MINE = "result.owner == principal.id"
COUNTED = {"type": "object", "properties": {"count": {"type": "integer"}}}


def shaped(success, **entry):
    tool = tool_of(**entry)
    redactor = Redactor(tool.config.redact, detect=tool.config.detect_secrets)
    return shape(success, tool, call_id="call_1", toolset="", variables=CALLER, redactor=redactor)


@pytest.mark.parametrize("value", [{"b": "é", "a": [1.5, None]}, [], {}, 0, False])
def test_plain_content_is_the_tools_own_json(value):
    result = shaped(Success(value))
    assert json.loads(result.content) == result.data == value
    assert Result.from_json(json.loads(json.dumps(result.to_json()))) == result


@pytest.mark.parametrize("nothing", [None, "", " \n"])
def test_an_empty_success_says_that_it_is_one(nothing):
    assert shaped(Success(nothing)).content == EMPTY


def test_a_result_says_where_it_came_from_and_when():
    provenance = shaped(Success("x"), labels=["untrusted"]).provenance
    assert datetime.fromisoformat(provenance.pop("at")).tzinfo
    assert provenance == {"tool": "lookup", "call": "call_1", "labels": ["untrusted"]}


def test_a_cut_falls_between_characters_and_says_how_much_is_missing():
    result = shaped(Success("é" * 100), max_result=51)
    assert result.content.startswith("é" * 25 + "\n\n[Truncated: the result has 150 more bytes.")
    assert (result.truncated, result.data) == (True, None)
    assert not shaped(Success("é" * 100), max_result=200).truncated


@pytest.mark.parametrize(
    ("unread", "said"), [(500, "has 590 more bytes"), (-1, "more than 90 further bytes")]
)
def test_what_was_never_read_counts_as_missing(unread, said):
    assert said in shaped(Success("x" * 99 + "\n", unread_bytes=unread), max_result=10).content


def test_only_so_much_of_a_long_result_is_kept():
    result = shaped(Success("x" * (KEPT_BYTES + 7)), detect_secrets=False)
    assert (len(result.kept), result.unread_bytes) == (KEPT_BYTES, 7)


def test_redaction_comes_before_the_cut():
    result = shaped(Success("card 4111111111111111 and more"), max_result=17)
    assert "4111" not in json.dumps(result.to_json())


def test_a_field_is_hidden_in_json_that_was_not_read_to_its_end():
    result = shaped(Success('[{"pin": "9876"}, {"pin": "98', unread_bytes=-1), redact=["pin"])
    assert "98" not in result.content + result.kept


@pytest.mark.parametrize(
    ("success", "entry", "code"),
    [
        (Success({"count": "private"}), {"output": COUNTED}, "invalid_result"),
        (Success('{"count": "private', unread_bytes=9), {"output": COUNTED}, "invalid_result"),
        (Success("private", unusable="it is not JSON"), {}, "invalid_result"),
        (Success({"owner": "private"}), {"authorize_result": MINE}, "not_found_or_forbidden"),
        (Success({"other": "private"}), {"authorize_result": MINE}, "not_found_or_forbidden"),
        (Success("private", unread_bytes=9), {"authorize_result": "true"}, "not_found_or_forbidden"),
    ],
)
def test_output_that_cannot_be_released_fails_a_read_but_never_a_write(success, entry, code):
    read, write = shaped(success, **entry), shaped(success, effect="write", **entry)
    assert isinstance(read, Failure)
    assert read.code == code
    assert "took effect, so do not repeat it" in write.content
    assert "private" not in repr([read, write])


def test_ownership_and_schema_are_judged_before_redaction():
    result = shaped(
        Success({"owner": "ada", "count": 1}),
        authorize_result=MINE,
        output=COUNTED,
        redact=["owner", "count"],
    )
    assert result.data == {"owner": "[REDACTED:field]", "count": "[REDACTED:field]"}


def test_markup_is_made_inert_only_on_request():
    page = "1 < 2 <img src=x> ![a](https://x.test/?q) www.x.test\U000e0041"
    assert shaped(Success({"page": page})).data == {"page": page}
    assert shaped(Success({"page": page}), neutralize=True).data == {
        "page": "1 < 2 &lt;img src=x> ![a] (https[:]//x.test/?q) www[.]x.testU+E0041 "
    }


def test_attachments_are_capped_and_redacted_if_they_are_text():
    files = (
        Attachment("image/png", b"\xff" * (MOST_ATTACHED_BYTES + 1)),
        Attachment("text/csv", b"a,4111111111111111"),
    )
    result = shaped(Success(attachments=files, notes=("A note.",)))
    assert [base64.b64decode(each["data"]) for each in result.attachments] == [b"a,[REDACTED:card]"]
    assert "[A note.]\n\n[1 of the attachments were left out" in result.content
