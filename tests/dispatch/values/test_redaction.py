import json

import pytest

from dispatch.values.detection import CARD, SECRET
from dispatch.values.redaction import FIELD, Redactor, has_marker
from tests.support.offline import outside_lines

pytestmark = pytest.mark.no_database

ORDER = {"card": "top", "customer": {"Card": "inner", "name": "Ada"}, "lines": [{"card": {"n": 12345}}]}
ESCAPES = ["\\n", "%20", "%3D", "%0A", "\\u0020"]
FILLER = "a1B2" * 10


@pytest.mark.parametrize(
    ("field", "hidden"),
    [
        ("card", ["top", "inner", "12345"]),
        ("customer.card", ["inner"]),
        ("customer.*", ["inner", "Ada"]),
        ("$.card", ["top"]),
        ("/customer/name", ["Ada"]),
        ("lines.card", ["12345"]),
        ("lines[*].card", ["12345"]),
        ("lines.*.card", ["12345"]),
        ("/lines/0/card", ["12345"]),
        ("absent", []),
    ],
)
def test_a_field_is_hidden_by_name_or_path(field, hidden):
    redactor = Redactor([field])
    shown = json.dumps(redactor.value(ORDER))
    assert redactor.hidden_in(ORDER) == hidden
    assert [text for text in ("top", "inner", "Ada", "12345") if text not in shown] == hidden


@pytest.mark.parametrize("value", ['se"cr,}et', {"a": ["secr", {"b": "et"}]}, 123456])
def test_a_field_is_hidden_in_json_text_wherever_that_was_cut(value):
    text = json.dumps({"before": 1, "pin": value, "after": 2})
    assert json.loads(Redactor(["pin"]).text(text)) == {"before": 1, "pin": FIELD, "after": 2}
    for whole in (text, json.dumps({"body": text})):
        for end in range(len(whole) + 1):
            shown = Redactor(["pin"]).text(whole[:end])
            assert not any(part in shown for part in ("se", "cr", "et", "123")), shown


@pytest.mark.parametrize(
    "secret",
    [
        "AKIA" + "A1" * 8,
        f"ghp_{FILLER}",
        f"github_pat_{FILLER}",
        f"xoxb-123-{FILLER}",
        f"sk_live_{FILLER}",
        f"sk-ant-api03-{FILLER}",
        f"AIza{FILLER}",
        "ska_" + "0f" * 24,
        f"eyJ{FILLER}.eyJ{FILLER}.{FILLER}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{FILLER}\n-----END RSA PRIVATE KEY-----",
    ],
    ids=lambda secret: secret[:8],
)
def test_keys_and_tokens_are_detected(secret):
    assert Redactor().value({"note": f"use {secret}, then"}) == {"note": f"use {SECRET}, then"}
    for escape in ESCAPES:
        assert Redactor().text(f"is{escape}{secret}") == f"is{escape}{SECRET}"
    assert Redactor(detect=False).text(secret) == secret


@pytest.mark.parametrize(
    "text",
    ["Authorization: Bearer {}", "postgres://app:{}@db/shop", "DB_PASSWORD={}", '{{"api_key": "{}"}}'],
)
def test_a_secret_is_known_by_what_stands_before_it(text):
    assert Redactor().text(text.format(FILLER)) == text.format(SECRET)


@pytest.mark.parametrize(
    "card", ["4111111111111111", "4111 1111 1111 1111", "5555-5555-5555-4444", "3782 822463 10005"]
)
def test_card_numbers_are_detected(card):
    assert Redactor().text(f"paid 12 {card} 12/29.") == f"paid 12 {CARD} 12/29."
    for escape in ESCAPES:
        assert Redactor().text(f"is{escape}{card}") == f"is{escape}{CARD}"


def test_numbers_and_keys_are_covered_too():
    value = {"n": 4111111111111111, "password": "x", "4111111111111111": 1, "5555555555554444": 2}
    assert Redactor().value(value) == {"n": CARD, "password": SECRET, CARD: 1, f"{CARD} 3": 2}


@pytest.mark.parametrize(
    "value",
    [
        "4111111111111112",
        "0.4111111111111111",
        1766637249000,
        "3f2b8c1e-4111-1111-1111-111111111111",
        "task-runner-for-the-nightly-build-2",
        "the bearer of-the-good-news-today",
        "password = read_password()",
        {"next_page_token": FILLER, "max_tokens": 5, "password": "", "has_password": True},
    ],
)
def test_ordinary_values_are_left_alone(value):
    assert Redactor().value(value) == value


def test_nothing_is_detected_in_the_recorded_shop_results():
    results = [
        m["content"]
        for run in outside_lines("trajectories.jsonl")
        for m in run["messages"]
        if m["role"] == "tool"
    ]
    assert len(results) == 873
    assert [text for text in results if Redactor().text(text) != text] == []


def test_a_known_secret_is_scrubbed_in_its_usual_encodings():
    redactor = Redactor(detect=False, secrets=['p/ss "w"', ""])
    assert (
        redactor.text('p/ss "w" p%2Fss%20%22w%22 p/ss \\"w\\" cC9zcyAidyI=')
        == f"{SECRET} " * 3 + f"{SECRET}="
    )


@pytest.mark.parametrize("half", ["ghp_a1B2a1B2", "4111 1111 1111", "open ses"])
def test_text_that_was_cut_off_does_not_end_in_half_a_secret(half):
    assert Redactor(secrets=["open sesame"]).beginning(f"key:\n{half}") == "key:\n"


@pytest.mark.parametrize(
    "unit",
    [
        "eyJ",
        "sk-",
        " sk-",
        "4",
        "4111 ",
        "://a:",
        "Bearer ",
        "password=",
        '"pin":[',
        '"pin\\',
        "-----BEGIN PRIVATE KEY",
    ],
)
def test_long_repetitive_text_is_redacted_without_stalling(unit):
    # At this length a quadratic pattern would outlast the suite's timeout.
    text = unit * (500_000 // len(unit)) + "@\n4111111111111111"
    assert "4111111111111111" not in Redactor(["pin"]).text(text)[-20:]


def test_a_marker_sent_back_is_noticed():
    assert has_marker({"body": ["x", Redactor(["a"]).value({"a": 1})]})
    assert not has_marker({"body": "The name was [REDACTED] by the court."})


def test_one_secret_does_not_spoil_the_marker_of_another():
    assert Redactor(secrets=["open sesame", "secret"]).text("open sesame") == SECRET


def test_what_there_is_no_time_to_search_is_hidden_whole():
    redactor = Redactor(secrets=[f"value-{n}" for n in range(5000)])
    assert redactor.value(["a value-7", "x" * 1_000_000]) == [f"a {SECRET}", SECRET]
    assert redactor.text("plain") == "plain"


def test_a_value_is_known_by_its_key():
    secrets = {"webhook_secret": "abc123", "Authorization": "Basic YTpi", "apiKey": "abc123"}
    others = {"authorization": "auth_123", "plan": "Basic 2026", "next_page_token": "abc123"}
    assert Redactor().value(secrets | others) == dict.fromkeys(secrets, SECRET) | others
