import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from approvals.notifications.wording import defuse

pytestmark = pytest.mark.no_database

TRICKS = [
    *("@channel", "<!here>", "<@U123>", "\uff20everyone", "#general", "/start", ":tada:", "&lt;b&gt;", "<b>"),
    *(
        "[ok](https://a.example)",
        "<https://a.example|ok>",
        "www.a.example",
        "a\u3002example",
        "10.0.0.1",
        "tel:1",
    ),
    *(
        "**a**",
        "_a_",
        "__a__",
        "~a~",
        "`a`",
        "||a||",
        "$$a$$",
        "{code}",
        "\\",
        "\n# a",
        "\r",
        "\u202e",
        "\u2028",
        "”",
    ),
]


@pytest.mark.parametrize("text", ["Refund $1,200.50 on ORDER-1.", "refund_order", "Zoë's café (東京): 15%?"])
def test_plain_words_are_left_alone(text):
    assert defuse(text) == text


def test_an_address_can_still_be_read():
    assert defuse("ann@shop.example") == "ann(at)shop·example"


@given(st.lists(st.sampled_from(TRICKS) | st.text("a1 ._-:$", max_size=3) | st.text(max_size=3)).map("".join))
def test_no_text_formats_links_or_mentions(text):
    line = defuse(text)
    assert line.isprintable()
    assert not re.search(
        r"[@#/<>&*~`|\[\]{}\\!“”\uff20\uff03]|:\S|\.[^\W\d]|\d\.\d+\.\d|\$\$|(?<!\w)_|_(?!\w)", line
    )
    [paragraph] = MarkdownIt().enable("strikethrough").parseInline(f"For: {line}")
    assert {token.type for token in paragraph.children} == {"text"}
