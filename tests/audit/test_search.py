import operator
from datetime import UTC, datetime
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from audit.events import Kind
from audit.models import CallRecord
from audit.proof.verify import verify
from audit.search import finder, overview, terms, textindex
from audit.search.plan import plan
from audit.search.query import Value
from secondkey.models import Conversion
from secondkey.operations.conversion import convert
from secondkey_common.errors import Malformed
from tests.audit.stories import add_call, clock_at, found, search, settle, tell, write
from tests.support.cast import new_tenant

NOW = datetime(2026, 11, 15, 12, tzinfo=UTC)
CALLS = {
    "small": ("2026-06-30T23:59:59.999Z", {"arguments": {"cents": 900, "note": "Arrived late"}}),
    "large": (
        "2026-07-01T00:00:00Z",
        {"arguments": {"cents": 50001, "note": "Wrong size, too late"}, "approver": "Rita", "run": "t-2"},
    ),
    "edge": (
        "2026-09-30T23:59:59Z",
        {"arguments": {"cents": 50000, "gift": True}, "principal": "ben@example.com", "run": "t 3"},
    ),
    "failed": (
        "2026-10-01T00:00:00Z",
        {
            "tool": "ship.parcel",
            "arguments": {
                "items": [{"sku": "A-1", "kg": 0.5}, {"sku": "B-2", "kg": -3}],
                "on": "2026-10-31T09:00Z",
            },
            "status": "failed",
            "error": "timeout",
            "agent": "nightly",
            "rule": "shipping",
            "content": "The size was wrong. 配送に失敗しました",
        },
    ),
    "text": (
        "2026-11-15T11:30:00Z",
        {"arguments": {"amount": "12.50", "odd key": None}, "resource": {"tier": "Gold"}},
    ),
}
EVERY = "text failed edge large small"


@pytest.fixture(scope="module")
def history(db):
    tenant, names = new_tenant(), {}
    for name, (at, details) in CALLS.items():
        with clock_at(at):
            names[add_call(tenant, **details)] = name
    add_call(new_tenant(), **CALLS["large"][1])
    return tenant, names


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", EVERY),
        ("tool:refund_order args.cents>50000 status:succeeded date:last-quarter", "large"),
        ("TOOL:Ship.Parcel", "failed"),
        ("tool:ship", ""),
        ("tool:ship*", "failed"),
        ('tool:"ship*"', ""),
        ("status:failed,unknown", "failed"),
        ("-status:succeeded", "failed"),
        ("agent:nightly", "failed"),
        ("principal:ben@example.com", "edge"),
        ("approver:rita", "large"),
        ("approver:*", "large"),
        ("-approver:* -agent:nightly", "text edge small"),
        ("resource:order/t-2", "large"),
        ('run:"t 3"', "edge"),
        ("run:run_t-2", "large"),
        ("rule:shipping", "failed"),
        ("rule:large-refunds", "large"),
        ("rule:unmatched", ""),
        ("error:timeout", "failed"),
        ("error:tool", "failed"),
        ("decision:hold kind:call.voted actor:user:rita", "large"),
        ("late", "large small"),
        ("lat", ""),
        ("arriv*", "small"),
        ("appro*", ""),
        ("wrong size", "failed large"),
        ('"wrong size"', "large"),
        ('size -"wrong size"', "failed"),
        ("-late", "text failed edge"),
        ("ben@example.com", "edge"),
        ("失敗", "failed"),
        ("敗失", ""),
        ("args.cents>=50000", "edge large"),
        ("args.cents<50000", "small"),
        ("args.cents:900..50000", "edge small"),
        ("args.cents:50001..", "large"),
        ("args.cents:900,50001", "large small"),
        ("args.cents:9e2", "small"),
        ("-args.cents>1000", "text failed small"),
        ("args.cents!=900 args.cents:*", "edge large"),
        ("args.amount>12.49", "text"),
        ("args.amount:12.5", "text"),
        ("args.gift:true", "edge"),
        ("args.gift>0", ""),
        ('args."odd key":null', "text"),
        ("args.items.sku:b-2 args.items.kg<0", "failed"),
        ('args.note:"arrived late"', "small"),
        ("args.note:wrong*", "large"),
        ("args.on<=2026-10-31 args.on>2026-10-30", "failed"),
        ("resource.tier:gold", "text"),
        ("resource.total_cents>80000 args.cents<1000", "small"),
        ("date:2026-Q3", "edge large"),
        ("date:2026-06-30", "small"),
        ("date:2026-07..2026-10-01", "failed edge large"),
        ("date>2026-09", "text failed"),
        ("after:2026-07-01 before:2026-10-01", "edge large"),
        ("-date:2026-Q3", "text failed small"),
        ("date:2026-06,today", "text small"),
        ("date:1h", "text"),
        ("before:1h date:this-quarter", "failed"),
        ("date:1999", ""),
        ("date<0001", ""),
        ("date<9998", EVERY),
    ],
)
def test_a_query_finds_exactly_its_calls_newest_first(history, query, expected):
    tenant, names = history
    assert [names[call] for call in found(tenant, query, now=NOW)] == expected.split()


def test_a_call_is_found_by_its_id_and_by_the_start_of_its_digest(history):
    [call] = search(history[0], "approver:rita")
    for query in (f"digest:{call['digest']}", f"digest:{call['digest'][:8]}", call["id"], f"id:{call['id']}"):
        assert found(history[0], query) == [call["id"]]


def test_facets_and_the_histogram_count_the_matches(history):
    settle(history[0])
    counted = overview.overview(plan(history[0], "-args.gift:true"))
    assert (counted.counted, counted.complete) == (4, True)
    assert counted.facets["tool"] == [("refund_order", 3), ("ship.parcel", 1)]
    assert counted.facets["approver"] == [("Rita", 1)]
    times = [datetime.fromisoformat(at) for name, (at, _) in CALLS.items() if name != "edge"]
    assert sum(bar.count for bar in counted.histogram) == 4
    assert all(bar.count == sum(bar.start <= at < bar.end for at in times) for bar in counted.histogram)


def test_an_overview_of_too_many_says_that_it_is_partial(history, monkeypatch):
    settle(history[0])
    monkeypatch.setattr(overview, "MOST_COUNTED", 2)
    counted = overview.overview(plan(history[0], ""))
    assert (counted.counted, counted.complete, counted.facets["agent"]) == (
        2,
        False,
        [("support", 1), ("nightly", 1)],
    )


PAGED = {
    "": lambda _: True,
    "args.n>=3": lambda call: call["n"] >= 3,
    "args.rare:true": operator.itemgetter("rare"),
    "args.old:true": operator.itemgetter("old"),
    "args.rare:f* -args.n:1": lambda call: not call["rare"] and call["n"] != 1,
    "args.old:t* -approver:*": operator.itemgetter("old"),
    "args.old:true -tool:ref*": lambda _: False,
}


@pytest.mark.parametrize("query", PAGED)
def test_pages_miss_and_repeat_nothing_while_calls_arrive(tenant, monkeypatch, query):
    # So short that a search has to go from stretch to stretch, and then to the inverted index.
    monkeypatch.setattr(textindex.text_index(), "STRETCH", 6)
    monkeypatch.setattr(textindex.text_index(), "DENSE", 2)
    with clock_at("2026-01-01T00:00:00Z"):
        calls = [{"n": n % 7, "rare": n % 9 == 0, "old": n < 10} for n in range(30)]
        ids = [add_call(tenant, arguments=arguments) for arguments in calls]
    wanted = PAGED[query]
    settle(tenant)
    seen, cursor = [], ""
    while cursor is not None:
        page = finder.page(plan(tenant, query), cursor, limit=3)
        seen, cursor = seen + [item["id"] for item in page.items], page.next
        add_call(tenant, arguments={"n": 5, "rare": True, "old": True})
        settle(tenant)
    assert seen == [call_id for call_id, call in zip(ids, calls, strict=True) if wanted(call)][::-1]


def test_a_common_prefix_is_not_gathered_whole_by_sqlites_index(history):
    if connection.vendor != "sqlite":
        pytest.skip("FTS5 is SQLite's.")
    settle(history[0])
    with CaptureQueriesContext(connection) as asked:
        assert len(finder.page(plan(history[0], "catalog:ccc tool:refund*"), limit=2).items) == 2
    assert not [each for each in asked if '"*' in each["sql"]]


@pytest.mark.parametrize("cursor", ["nonsense", "-1", "f" * 17, "0x1"])
def test_a_made_up_cursor_is_refused(tenant, cursor):
    with pytest.raises(Malformed, match="cursor"):
        finder.page(plan(tenant, ""), cursor)


def test_padding_the_arguments_hides_no_value_from_a_comparison(tenant):
    padded = add_call(
        tenant, arguments={"a": list(range(terms.MOST_VALUES)), "cents": 70000, "to": "mallory"}
    )
    add_call(tenant, arguments={"a": list(range(terms.MOST_VALUES + 1)), "cents": 1})
    assert found(tenant, "args.cents>50000") == found(tenant, "args.to:mallory") == [padded]
    assert padded not in found(tenant, "-args.cents>50000")


def test_text_cannot_pose_as_a_field(tenant):
    add_call(tenant, principal="x approver=rita", arguments={"a": "' approver=rita '", "b approver": "rita"})
    assert found(tenant, "approver:rita") == []


def test_long_values_that_start_alike_are_told_apart(tenant):
    first, _ = (add_call(tenant, run="r" * 190 + ending) for ending in "ab")
    assert found(tenant, f"run:{'r' * 190}a") == [first]


def test_other_events_are_searched_the_same_way(tenant):
    write(tenant, Kind.USER_SIGNED_IN, {"method": "password"}, actor="user:rita")
    write(tenant, Kind.KEY_REVOKED, {"agent": "support"}, actor="user:adam")
    write(tenant, Kind.FREEZE_SET, {"scope": "writes", "reason": "Bank holiday"}, actor="cli")
    add_call(tenant)
    expected = {
        "": ["freeze.set", "key.revoked", "user.signed_in"],
        "user:rita": ["user.signed_in"],
        "kind:key.* agent:support": ["key.revoked"],
        '"bank holiday" date:1d': ["freeze.set"],
        "-actor:user:*": ["freeze.set"],
    }
    assert {
        query: [item["kind"] for item in search(tenant, query, "events")] for query in expected
    } == expected


def test_a_record_follows_its_call_and_a_new_round_voids_its_approvers(tenant):
    def note(kind, **payload):
        tell(tenant, call_id, [(kind, "gateway", payload)])

    call_id = f"call_{tenant}"
    note(Kind.CALL_PROPOSED, status="queued", tool="pay")
    note(Kind.CALL_HELD, status="pending_approval", round=1, digest="aa", holds=[{"name": "big"}])
    note(Kind.CALL_VOTED, round=1, user="rita", approve=True)
    assert found(tenant, "status:held approver:rita rule:big") == [call_id]
    note(Kind.CALL_HELD, status="pending_approval", round=2, digest="bb")
    note(Kind.CALL_VOTED, round=2, user="omar", approve=False)
    note(Kind.CALL_FINISHED, status="rejected")
    assert found(tenant, "status:held") == found(tenant, "approver:*") == []
    assert found(tenant, "status:rejected voter:rita voter:omar digest:aa digest:bb") == [call_id]


NAMES = "status tool principal arguments decision rules holds resource attributes trace error user approvers"
scalars = st.none() | st.booleans() | st.integers(-(2**53) + 1, 2**53 - 1) | st.text(max_size=8)
scalars |= st.floats(allow_nan=False, allow_infinity=False)
keys = st.sampled_from([*NAMES.split(), "attempt", "digest", "content", "run_ms", "name", "result", "\0 '\\"])
anything = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4)
)
shared_tenant = settings(max_examples=25, suppress_health_check=list(HealthCheck))


@shared_tenant
@given(
    st.lists(
        st.tuples(st.sampled_from(Kind), st.dictionaries(keys, anything, max_size=6)), min_size=1, max_size=4
    )
)
def test_no_payload_can_stop_the_sealer(db, events):
    tenant = new_tenant()
    tell(tenant, f"call_{tenant}", [(kind, "gateway", payload) for kind, payload in events])
    write(tenant, Kind.USER_CHANGED, events[0][1], actor="user:\0" + "x" * 300)
    settle(tenant)
    CallRecord.objects.filter(tenant=tenant).update(mac="")  # so that it is added up again and compared
    report = verify(tenant)
    assert (report.findings, report.events) == ([], len(events) + 1)


@shared_tenant
@given(st.text(st.characters(exclude_characters="\0", exclude_categories=["Cs"]), min_size=1, max_size=150))
def test_any_value_is_found_by_quoting_it(tenant, text):
    call_id, quoted = add_call(tenant, principal=text, arguments={"a": text}), Value(text, quoted=True)
    assert call_id in found(
        tenant, f"principal:{quoted} args.a:{quoted} {quoted if terms.words(text) else ''}"
    )
    assert call_id not in found(tenant, f"-principal:{quoted}")


def test_the_largest_arguments_are_indexed(tenant):
    wide = {f"{'𝒌' * 90}{n}": n for n in range(2000)}  # noqa: RUF001 - four bytes each
    call_id = add_call(tenant, arguments={"text": " ".join(f"w{n}" for n in range(50_000)), **wide})
    assert found(tenant, "w7") == [call_id]


@pytest.fixture(scope="module")
def typed(db):
    tenant = new_tenant()
    with clock_at("2026-11-15T09:50:30Z"):
        arguments = {"note": "Crème at the Café in Łódź", "größe": "O\u2019Brien", "word": "がき"}
        return tenant, add_call(tenant, run="Refund Zoë", arguments=arguments)


@pytest.mark.parametrize(
    ("query", "is_found"),
    [
        *((f"date:2026-11-15 {time}", True) for time in ("09:50", "9:50", "9:50:30 UTC", "9am", "9:50 AM")),
        *((f"date:2026-11-15 {time}", True) for time in ("10:50 +01:00", "04:50 -0500", "10:50 UTC+01:00")),
        *((f"date:2026-11-15 {time}", False) for time in ("09:51", "9:50 pm")),
        ('date:"2026-11-15 09:50"', True),
        ("date:2026-11-15 09:00..2026-11-15 10:00 cafe", True),
        ("after:today 9:50 before:today 9:51", True),
        ("date:2026 Q4", True),
        ("run:'refund zoe'", True),
        ("run:`x`,'Refund Zoë'", True),
        ("'the cafe'", True),
        ("'cafe the'", False),
        *((word, True) for word in ("cafe", "CAFÉ", "cafe\u0301", "lodz", "cre*", '"creme at"', "o'brien")),
        ("-cafe", False),
        ("run:refund* -run:réf*", False),
        ("args.grosse:o'brien", True),
        ("args.note:creme*", True),
        ("args.word:がき", True),
        ("args.word:かき", False),
    ],
)
def test_a_query_as_people_type_it(typed, query, is_found):
    tenant, call = typed
    settle(tenant)
    assert [item["id"] for item in finder.page(plan(tenant, query, now=NOW)).items] == [call] * is_found


def test_an_index_that_kept_accents_is_made_again_and_verifies(tenant, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(terms, "fold", str.casefold)
        call = add_call(tenant, arguments={"note": "Café"})
        write(tenant, Kind.FREEZE_SET, {"reason": "Café"})
        settle(tenant)
    assert finder.page(plan(tenant, "cafe")).items == []

    import_module("secondkey.migrations.0004_index_without_accents").index_again(apps, None)
    Conversion.objects.exclude(step=f"search {tenant}").delete()
    convert()

    assert [item["id"] for item in finder.page(plan(tenant, "cafe")).items] == [call]
    assert len(finder.page(plan(tenant, "cafe", terms.EVENTS)).items) == 1
    assert verify(tenant).findings == []
