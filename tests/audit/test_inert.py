import re
from html import unescape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.templatetags.display import duration
from audit.templatetags.inert import inert, inert_json, inert_plain, is_unseen

pytestmark = pytest.mark.no_database


def badges(text):
    return re.findall(r'class="unseen"[^>]*>([^<]*)<', inert(text))


@pytest.mark.parametrize(
    "point", [0, 0x1B, 0xD, 0x7F, 0xA0, 0xAD, 0x200B, 0x202E, 0x2066, 0x2028, 0x3164, 0xFE0F, 0xFEFF, 0xE0041]
)
def test_an_invisible_character_is_drawn_as_its_code_point(point):
    assert badges(f"1{chr(point)}2") == [f"U+{point:04X}"]
    assert inert_plain(chr(point)) == f"[U+{point:04X}]"


@pytest.mark.parametrize("text", ["Zoë Müller", "Привет world", "東京タワーへGO", "नमस्ते", "5 µm", "שלום"])
def test_ordinary_writing_is_not_flagged(text):
    assert badges(text) == []


def test_a_word_that_mixes_scripts_is_flagged():
    assert badges("p\u0430ypal") == ["Cyrillic + Latin"]


def test_a_host_outside_ascii_is_also_spelled_in_punycode():
    assert badges("https://bücher.example/a") == badges("ann@bücher.example") == ["xn--bcher-kva.example"]


def test_right_to_left_words_keep_their_order_and_cannot_reorder_numbers():
    assert "<bdi>שלום עולם</bdi> 100 200" in inert("שלום עולם 100 200")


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


@given(st.text() | st.text("<>&\"' \n\u202ea\u0430@."))
def test_no_text_becomes_markup_or_stays_invisible(text):
    for html in (inert(text), inert_json({text: [text]})):
        rest = re.sub(r'</?(bdi|span)( class="[a-z ]+")?( title="[^"<>]*")?>', "", html)
        assert not set(rest) & set('<>"')
        assert not any(is_unseen(each) for each in unescape(rest) if each not in "\n\t")


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0, "<1 ms"), (0.25, "250 ms"), (0.9999, "1 s"), (59.99, "1 min"), (3725, "1 h 2 min"), (86400, "1 d")],
)
def test_durations_use_the_two_largest_units(seconds, words):
    assert duration(seconds) == words
