import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.search import comparisons, dates, terms
from audit.search.plan import STATUSES, plan, subject_of
from audit.search.query import Clause, QueryError, Value, parse, write
from audit.search.tokens import tokens
from dispatch.policy.endings import Status

pytestmark = pytest.mark.no_database

texts = st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), max_size=12)
values = st.one_of(texts.map(Value.exactly), texts.map(lambda text: Value(text, quoted=True)))
fields = st.sampled_from(["tool", "args.cents", "args.a b.c", 'resource.say "x"', "args.größe"])
operators = st.sampled_from([":", ">", ">=", "<", "<="])
clauses = st.one_of(
    st.builds(Clause, fields, operators, st.lists(values, min_size=1, max_size=3).map(tuple), st.booleans()),
    st.builds(
        Clause, st.just(""), st.just(":"), st.tuples(texts.map(lambda t: Value(t, True))), st.booleans()
    ),
)
PIECES = [
    "tool",
    "args.x",
    "date",
    "status",
    "after",
    "digest",
    *':><=!-"\\,* .',
    "..",
    "1",
    "2026",
    "é",
    "OR",
    "7d",
    "'",
    "14:00",
]
garbled = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)
numbers = st.one_of(st.integers(-2000, 2000), st.floats(-1e20, 1e20), st.floats(-1e-5, 1e-5))


def test_a_query_is_read_part_by_part():
    assert parse(' -tool:a,"b c"  "two words" args.n:>=5 Status!=failed -x ') == [
        Clause("tool", ":", (Value("a"), Value("b c", quoted=True)), negated=True),
        Clause("", ":", (Value("two words", quoted=True),)),
        Clause("args.n", ">=", (Value("5"),)),
        Clause("status", ":", (Value("failed"),), negated=True),
        Clause("", ":", (Value("x"),), negated=True),
    ]


@given(st.lists(clauses, max_size=4))
def test_what_is_written_reads_back_the_same(written):
    assert parse(write(written)) == written


@settings(max_examples=400)
@given(st.one_of(garbled, st.text()), st.sampled_from(["calls", "events"]))
def test_any_text_is_a_query_or_an_error_with_a_place_in_it(query, what):
    try:
        made = plan("default", query, what)
    except QueryError as error:
        assert 0 <= error.start < error.end <= len(query)  # noqa: PT017 - either outcome is right
        return
    assert parse(write(parse(query))) == parse(query)
    for term in [*made.match.avoid, *(term for group in made.match.groups for term in group)]:
        assert re.fullmatch(r"""[^ '"\\*()&|!]+\*?""", term)


@pytest.mark.parametrize(
    ("query", "wrong", "advice"),
    [
        ("refund tol:x", "tol:x", "Did you mean tool?"),
        ("cents>5", "cents>5", "write args.cents"),
        ("https://shop.example", "https://shop.example", "put it in quotation marks"),
        ("status:suceeded", "status:suceeded", "Did you mean succeeded?"),
        ('a "open', '"open', "never closed"),
        ("tool:\u201cx\u201d", "\u201c", "straight quotation marks"),
        ("run:\u2018x\u2019", "\u2018", "straight quotation marks"),
        ("run:'open", "'open", "never closed"),
        ("date:2026-10-31 14:00 CET", "date:2026-10-31 14:00 CET", "is not a date"),
        ("date:2026-10-31 14:00..15:00", "date:2026-10-31 14:00..15:00", "15:00 is not a date"),
        ("args.due>2026-10-31 14:00", "2026-10-31 14:00", "Quote a value"),
        ("args.cents:50,000", "50,000", "no commas"),
        ("(status:failed)", "(status:failed)", "no brackets"),
        ("!tool:x", "!tool:x", "with - for its opposite"),
        ("tool: x", ":", "needs a value"),
        ("tool:a,", ",", "needs a value"),
        ('"a"b', "b", "Put a space"),
        ("a OR b", "OR", "list them"),
        ("args.cents > 5", ">", "no spaces"),
        ("args.cents>$500", "args.cents>$500", "plain number"),
        ("args.cents>50,000", "args.cents>50,000", "no commas"),
        ("args.cents:9..1", "args.cents:9..1", "to a higher one"),
        ("args.n=>5", "=>5", "The operators are"),
        ("tool>a", "tool>a", "has no order"),
        ("tool:*_order", "tool:*_order", "can only end"),
        ("date:2026-13-01", "date:2026-13-01", "is not a date"),
        ("date:2026..2020", "date:2026..2020", "ends before it starts"),
        ("a - b", "-", "what to leave out"),
        ("a !!", "!!", "a letter or a digit"),
        ("a\0", "\0", "cannot be searched"),
    ],
)
def test_a_wrong_query_says_where_and_why(query, wrong, advice):
    with pytest.raises(QueryError, match=re.escape(advice)) as raised:
        plan("default", query)
    assert query[raised.value.start : raised.value.end] == wrong
    assert f"column {raised.value.start + 1} " in str(raised.value)


@pytest.mark.parametrize("query", ["a " * 33, "a" * 2001, "tool:" + "a," * 32 + "a"], ids=len)
def test_an_oversized_query_is_refused(query):
    with pytest.raises(QueryError, match="can have"):
        parse(query)


@settings(max_examples=200)
@given(numbers, numbers, st.sampled_from([">", ">=", "<", "<="]))
def test_the_index_never_hides_a_number_that_passes_a_comparison(stored, limit, operator):
    limit = f"{limit:.20f}"
    [clause] = parse(f"args.n{operator}{limit}")
    made = comparisons.comparison(clause, clause.values[0])
    size = terms.size_of(stored)
    indexed = {terms.size_term("args.n", *size), terms.size_term("args.n", *size[:2])}
    if made.test(stored):
        assert indexed & set(made.terms)
    else:
        assert not indexed & set(made.proof)


@pytest.mark.parametrize(("stored", "is_read"), [(999.9999999, True), (1000, False), (1999, False)])
def test_a_round_limit_leaves_the_numbers_above_it_unread(db, stored, is_read):
    [narrowing] = plan("default", "args.n<1000").match.groups
    [token] = tokens("default", [terms.size_term("args.n", *terms.size_of(stored))])
    assert (token in narrowing) == is_read


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("2024", "2024-01-01", "2025-01-01"),
        ("2024-12", "2024-12-01", "2025-01-01"),
        ("2024-Q4", "2024-10-01", "2025-01-01"),
        ("2024-02-29", "2024-02-29", "2024-03-01"),
        ("2024-02-29T23:59", "2024-02-29T23:59", "2024-03-01"),
        ("2024-03-01T01:00:00+02:00", "2024-02-29T23:00", "2024-02-29T23:00:01"),
        ("yesterday", "2026-01-06", "2026-01-07"),
        ("last-week", "2025-12-29", "2026-01-05"),
        ("last-month", "2025-12-01", "2026-01-01"),
        ("last-quarter", "2025-10-01", "2026-01-01"),
        ("this-quarter", "2026-01-01", "2026-04-01"),
        ("last-year", "2025-01-01", "2026-01-01"),
    ],
)
def test_a_date_is_the_span_that_it_names(text, start, end):
    expected = tuple(datetime.fromisoformat(each).replace(tzinfo=UTC) for each in (start, end))
    assert dates.span_of(text, datetime(2026, 1, 7, 15, tzinfo=UTC)) == expected


def test_a_kind_that_no_call_has_searches_the_other_events():
    assert [subject_of(query) for query in ("kind:user.*", "kind:call.revealed", "-kind:user.added", "")] == [
        *("events", "calls", "calls", "calls")
    ]


def test_search_knows_every_status():
    assert set(STATUSES) == {*Status, "erased"}
