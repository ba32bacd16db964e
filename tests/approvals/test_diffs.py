import pytest
from hypothesis import given
from hypothesis import strategies as st

from approvals.diffs import diff, of_preview
from dispatch.calls.previews import preview_of
from dispatch.catalog.kind import Inspection

pytestmark = pytest.mark.no_database


def changes(before, after):
    return [(c.kind, c.path, c.before, c.after) for c in diff(before, after).changes]


def lines(before, after):
    [change] = diff({"text": before}, {"text": after}).changes
    return [line for stretch in change.stretches for line in stretch.lines]


def test_fields_are_added_changed_and_removed():
    before, after = {"a": 1, "b": {"c": 2, "d": 3}, "e": 4}, {"a": 1, "b": {"c": 5, "d": 3}, "f": None}
    assert changes(before, after) == [
        ("changed", "b.c", 2, 5),
        ("removed", "e", 4, None),
        ("added", "f", None, None),
    ]
    assert [c.path for c in diff(before, after).unchanged] == ["a", "b.d"]
    assert diff(before, after).tally == "1 added, 1 changed, 1 removed"


@pytest.mark.parametrize(
    ("old", "new"), [(1, True), (0, False), (5, "5"), ({}, []), (None, ""), ([1], [True])]
)
def test_a_change_of_type_is_a_change(old, new):
    assert len(changes({"x": old}, {"x": new})) == 1


def test_an_item_put_first_does_not_shift_the_rest():
    assert changes({"to": ["b", "c"]}, {"to": ["a", "b", "c"]}) == [("added", "to[0]", None, "a")]


def test_a_changed_item_shows_only_its_changed_field():
    before, after = [{"sku": "A", "n": 1}, {"sku": "B", "n": 1}], [{"sku": "A", "n": 1}, {"sku": "B", "n": 2}]
    assert changes(before, after) == [("changed", "[1].n", 1, 2)]


def test_a_new_or_deleted_resource_lists_every_field():
    assert changes(None, {"a": 1}) == [("added", "a", None, 1)]
    assert changes({"a": 1}, None) == [("removed", "a", 1, None)]
    assert changes(None, None) == changes({}, {}) == []


def test_a_key_with_a_dot_cannot_pass_for_a_nested_field():
    assert changes({}, {"a.b": 1})[0][1] == '["a.b"]'


def test_text_is_compared_by_line_and_the_changed_words_are_stressed():
    _, removed, added = lines("Dear Ann,\npay 10 now", "Dear Ann,\npay 9000 now")
    assert [line.text[line.stress.start : line.stress.stop] for line in (removed, added)] == ["10", "9000"]


def test_only_unchanged_lines_are_folded():
    before = "\n".join(map(str, range(50)))
    [change] = diff(before, before.replace("25", "x")).changes
    assert [(s.folded, len(s.lines)) for s in change.stretches] == [(True, 22), (False, 8), (True, 21)]


def test_a_large_rewrite_loses_no_line():
    before, after = ("\n".join(f"{side} {n}" for n in range(5000)) for side in "ab")
    assert len(lines(before, after)) == 10_000


@pytest.mark.parametrize("length", [510, 100_000])
def test_two_edits_far_apart_mark_two_lines_however_long_the_text(length):
    old = [f"line {number % 300}" for number in range(length)]
    new = [*old[:4], "early", *old[5:-5], "late", *old[-4:]]
    sides = {side: {"text": "\n".join(each)} for side, each in (("before", old), ("after", new))}
    [change] = of_preview(preview_of(Inspection("file", "1", **sides))).changes
    marked = [line for each in change.stretches for line in each.lines if line.kind in ("added", "removed")]
    assert [(line.number, line.text) for line in marked] == [
        *((5, old[4]), (5, "early")),
        *((length - 4, old[-5]), (length - 4, "late")),
    ]


texts = st.lists(st.sampled_from(["a", "b", "a b", " ", ""]), min_size=2).map("\n".join)


@given(texts, texts)
def test_both_texts_can_be_read_back_from_the_lines(before, after):
    if before != after:
        shown = lines(before, after)
        assert "\n".join(line.text for line in shown if line.kind != "added") == before
        assert "\n".join(line.text for line in shown if line.kind != "removed") == after
