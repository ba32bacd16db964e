# ruff: noqa: RUF001
import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from secondkey_common.templatetags.display import duration
from secondkey_common.templatetags.inert import inert, inert_json, inert_plain
from secondkey_common.unseen import unseen_in

pytestmark = pytest.mark.no_database


def badges(text):
    return re.findall(r'class="unseen"[^>]*>([^<]*)<', inert(text))


@pytest.mark.parametrize(
    "point", [0, 0x1B, 0xD, 0x7F, 0xA0, 0xAD, 0x200B, 0x202E, 0x2066, 0x2028, 0x3164, 0xFE0F, 0xFEFF, 0xE0041]
)
def test_an_invisible_character_is_drawn_as_its_code_point(point):
    assert badges(f"1{chr(point)}2") == [f"U+{point:04X}"]
    assert inert_plain(chr(point)) == f"[U+{point:04X}]"


@pytest.mark.parametrize(
    "text",
    [
        *(
            "Zoë Müller",
            "Привет world",
            "東京タワーへGO",
            "नमस्ते",
            "5 µm",
            "שלום",
            "Hi\r\nthere",
            "Dear\nمرحبا",
        ),
        *("thanks \u2764\ufe0f", "👨\u200d👩\u200d👧!", "1\ufe0f\u20e3", "می\u200cخواهم", "क्\u200dष"),
    ],
)
def test_ordinary_writing_is_not_flagged(text):
    assert badges(text) == []


@pytest.mark.parametrize(
    "text", ["pay\u200dpal", "\u2764\ufe0f\ufe0f", "م\u200c\u200cخ", "👨\u200d1", "😀\U000e0041"]
)
def test_a_joiner_or_a_selector_that_shapes_nothing_is_flagged(text):
    assert badges(text)


def test_a_word_that_mixes_scripts_is_flagged():
    assert badges("p\u0430ypal") == ["Cyrillic + Latin"]


def test_a_host_outside_ascii_is_also_spelled_in_punycode():
    assert badges("https://bücher.example/a") == badges("ann@bücher.example") == ["xn--bcher-kva.example"]


@pytest.mark.parametrize(
    ("text", "isolated"),
    [
        ("שלום עולם 100 200.", "rtl(שלום עולם ltr(100 200).)"),
        ("שלום - לך Ann Lee שוב", "rtl(שלום - לך ltr(Ann Lee) שוב)"),
        ("Pay שלום 5 עולם 100 200", "Pay rtl(שלום ltr(5) עולם) 100 200"),
        ("Hi\nمرحبا بك", "Hi\nrtl(مرحبا بك)"),
        ("1 \u200f 2", "1 U+200F 2"),
    ],
)
def test_right_to_left_text_reads_in_its_order_and_cannot_reorder_numbers(text, isolated):
    html = inert(text).removeprefix('<bdi class="inert">').removesuffix("</bdi>")
    assert (
        re.sub("<[^>]*>", "", re.sub(r'<bdi dir="(\w+)">', r"\1(", html).replace("</bdi>", ")")) == isolated
    )


def test_spaces_are_marked_in_runs_and_at_the_ends():
    assert inert(" a b  c ").count('class="spaces"') == 3


def test_a_long_gap_is_counted_so_that_it_hides_nothing():
    assert badges("ok" + "\n" * 200 + "rm -rf") == ["200 line breaks"]
    assert badges("ok" + " " * 500 + "x") == ["500 spaces"]


def test_stacked_marks_cannot_cover_the_page():
    assert len(badges("a" + "\u0301" * 10)) == 7


def test_a_string_does_not_pass_for_a_number():
    assert "string" in inert_json("5")
    assert "string" not in inert_json(5)


@given(st.text() | st.text("<>&\"' \r\n\u202ea\u0430@.א1"))
def test_no_text_becomes_markup_or_stays_invisible(text):
    for html in (inert(text), inert_json({text: [text]})):
        rest = re.sub(r'</?(bdi|span)( (class|dir)="[a-z ]+")?( title="[^"<>]*")?>', "", html)
        assert not set(rest) & set('<>"')
        assert {unescape(rest)[at] for at in unseen_in(unescape(rest))} <= set("\n\t")
        assert html.count("<bdi") == html.count("</bdi>")


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0, "<1 ms"), (0.25, "250 ms"), (0.9999, "1 s"), (59.99, "1 min"), (3725, "1 h 2 min"), (86400, "1 d")],
)
def test_durations_use_the_two_largest_units(seconds, words):
    assert duration(seconds) == words
