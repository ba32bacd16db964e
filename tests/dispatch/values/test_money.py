import pytest

from dispatch.values.money import Money
from dispatch.values.schemas import input_schema

pytestmark = pytest.mark.no_database


@pytest.mark.parametrize(
    ("money", "shown", "plain"),
    [
        (Money(42_000, "USD"), "$420.00", "420.00"),
        (Money(-5, "EUR"), "-€0.05", "-0.05"),
        (Money(0, "USD"), "$0.00", "0.00"),
        (Money(1_234_567, "JPY"), "¥1,234,567", "1234567"),
        (Money(1_234, "KWD"), "1.234 KWD", "1.234"),
        (Money(2**63 - 1, "USD"), "$92,233,720,368,547,758.07", "92233720368547758.07"),
    ],
)
def test_money_reads_back_from_either_spelling(money, shown, plain):
    assert (str(money), money.plain) == (shown, plain)
    assert Money.parse(shown, money.currency) == Money.parse(plain, money.currency) == money


@pytest.mark.parametrize("typed", ["12,50", "1.250,00", "1.005", "", "€5", "1e3", "0,500", "NaN"])
def test_an_amount_that_could_be_misread_is_refused(typed):
    with pytest.raises(ValueError, match=r"such as 1250\.50"):
        Money.parse(typed, "USD")


def test_a_mark_is_found_through_references_and_lists():
    schema = input_schema(
        {
            "$defs": {"cents": {"type": "integer", "x-money": "usd"}},
            "properties": {"lines": {"items": {"properties": {"price": {"$ref": "#/$defs/cents"}}}}},
        }
    )
    assert schema.currency_at(("lines", 3, "price")) == "USD"
    assert schema.currency_at(("lines", 3, "count")) is None
