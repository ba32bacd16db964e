import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.mail import rendered

pytestmark = pytest.mark.no_database


def words(source):
    return " ".join(unescape(re.sub("<[^>]*>", "", rendered(source))).split())


def test_it_reads_as_text_with_each_link_and_image_spelled_out():
    source = '<p>Dear&nbsp;<b>Ann</b>, <a href="https://pay.test/?a=1&amp;b">log in</a><img src="//t.test/x">'
    assert words(source) == "Dear Ann, log in https://pay.test/?a=1&b image: //t.test/x"


@pytest.mark.parametrize(
    "source",
    [
        '<div style="display:none">//leak.test</div>',
        "<!-- //leak.test -->",
        "<style>p {background: url(//leak.test)}</style>",
        "<p style='background: url(\"//leak.test\")'>",
        "<script>fetch('//leak.test')</script>",
    ],
)
def test_what_a_mail_reader_would_hide_is_shown(source):
    assert "//leak.test" in words(source)


PARTS = [
    "<p>",
    "</p>",
    "<a href=",
    '"',
    ">",
    "</span>",
    "</div>",
    "<script>",
    "<img onerror=x ",
    "<!--",
    "&lt;b",
]


@given(st.lists(st.sampled_from([*PARTS, "x", " ", "<li>", "</a>", "<![", "<style>"])).map("".join))
def test_none_of_its_markup_reaches_the_page(source):
    html = rendered(source)
    assert not set(re.sub(r'</?(bdi|span|br)( (class|title)="[^"<>]*")*>', "", html)) & set('<>"')
    assert html.count("<span") == html.count("</span>")
