import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dispatch.values.slips import mended_arguments
from dispatch.values.strict import StrictError

pytestmark = pytest.mark.no_database


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        (json.dumps(json.dumps({"q": "a"})), {"q": "a"}),
        (json.dumps(json.dumps(json.dumps({"q": "a"}))), {"q": "a"}),
        ('{"q": "a\r\n\tb"}', {"q": "a\r\n\tb"}),
        (
            """{'q': 'it\\'s "True", ]', 'deep': True, 'n': None}""",
            {"q": 'it\'s "True", ]', "deep": True, "n": None},
        ),
        ('{q: "a: b", n: [1e2, 2,],}', {"q": "a: b", "n": [100, 2]}),
        ('```json\n{"q": "```"}\n```\n', {"q": "```"}),
    ],
)
def test_a_slip_with_one_reading_is_mended_and_noted(sent, meant):
    arguments, notes = mended_arguments(sent)
    assert arguments == meant
    assert notes


@pytest.mark.parametrize(
    "sent",
    [
        '{"q": "a",',
        "{'q': 'a}",
        "{'q': 'it's'}",
        '{"q": "say "hi""}',
        r'{"q": "C:\dir\new"}',
        r"{'q': 'a\/b'}",
        '{"q": a}',
        '{"q": [,]}',
        '{"q": 1}{"q": 2}',
        "{'q': 1, q: 2}",
        json.dumps('{"q": 1, "q": 2}'),
        '{"q": "a\0",}',
        "{n: 9007199254740993}",
        '"None"',
        '"[]"',
    ],
)
def test_text_that_is_cut_or_needs_a_guess_is_still_refused(sent):
    with pytest.raises(StrictError):
        mended_arguments(sent)


TEXTS = st.text("aT'\"\\/\n\t,:]}é ", max_size=8)


@given(
    st.dictionaries(
        TEXTS, st.recursive(TEXTS | st.booleans() | st.none(), st.lists, max_leaves=4), max_size=3
    )
)
def test_pythons_spelling_is_read_as_python_meant_it_and_no_part_of_it_is_read_at_all(arguments):
    text = repr(arguments)
    assert mended_arguments(text)[0] == arguments
    for length in range(1, len(text)):
        with pytest.raises(StrictError):
            mended_arguments(text[:length])
