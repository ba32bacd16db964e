import pytest

from dispatch.policy.ceilings import ceiling_of, is_within

pytestmark = pytest.mark.no_database

APPROVED = {
    "order_id": 7,
    "note": "x",
    "amount": {"value": "10.00", "currency": "usd"},
    "lines": [{"n": 2}, {"n": 3}],
}


@pytest.mark.parametrize(
    ("change", "passes"),
    [
        ({}, True),
        ({"order_id": 9000, "note": "other", "lines": [{"n": 5}]}, True),
        ({"amount": {"value": 9.5, "currency": "USD"}}, True),
        ({"amount": {"value": "10.01", "currency": "usd"}}, False),
        ({"amount": {"value": "-500", "currency": "usd"}}, False),
        ({"amount": {"value": "1e9", "currency": "usd"}}, False),
        ({"amount": {"value": "10.00", "currency": "kwd"}}, False),
        ({"amount": {"currency": "usd"}}, False),
        ({"lines": [{"n": 3}, {"n": 3}]}, False),
        ({"tip": 1}, False),
    ],
)
def test_a_ceiling_bounds_every_number(change, passes):
    assert is_within(ceiling_of(APPROVED), APPROVED | change) is passes


@pytest.mark.parametrize(
    ("approved", "later"),
    [
        ("$12", "$9,000"),
        ("12.50 USD", "9000 USD"),
        ("EUR 1.200,00", "EUR 9.200,00"),
        ("USD12", "USD9000"),
        ("usd 12", "usd 9000"),
        ("US$12", "US$9000"),
        ("RM 50", "RM 9000"),
        ("RM50", "RM9000"),
        ("R 50", "R 9000"),
        ("Rs. 50", "Rs. 9000"),
        ("CHF 12.-", "CHF 9000.-"),
        ("1.200,-", "9.200,-"),
        ("500/-", "9000/-"),
        ("12 US dollars", "9000 US dollars"),
        ("$12/month", "$9000/month"),
        ("false", "true"),
        ([100, -1], [-100, -1]),
        ("1,200", "1,200,000"),
        ("5 GB", "5 TB"),
        ("$12", "all of it"),
        (["5"], ["1", "1e9"]),
        (["$5"], ["$5", "$5"]),
        (False, True),
        (500, -500),
        (-500, 500),
    ],
)
def test_what_cannot_be_compared_must_stay_the_same(approved, later):
    ceiling = ceiling_of({"n": approved, "order": "ORD-1", "note": "It was 3 days late", "due": "2027-01-02"})
    others = {"order": "ORD-22", "note": "Parcel 7 was damaged", "due": "2027-03-04T10:00"}
    assert [is_within(ceiling, others | {"n": each}) for each in (approved, later)] == [True, False]


def test_any_text_under_an_amounts_name_must_stay_the_same():
    assert not is_within(ceiling_of({"unitPrice": "twelve dollars"}), {"unitPrice": "a million dollars"})
    assert not is_within(ceiling_of({"amount": {"value": "twelve"}}), {"amount": {"value": "a million"}})
    assert is_within(ceiling_of({"feedback": "Good"}), {"feedback": "Poor"})


def test_a_grant_stored_with_no_ceiling_lets_no_number_through():
    assert (is_within(None, {"text": "hi"}), is_within(None, {"cents": 1})) == (True, False)
