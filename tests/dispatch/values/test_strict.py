import json
import re
from decimal import Decimal

import pytest
from django.test import override_settings
from hypothesis import given
from hypothesis import strategies as st

from dispatch.values.strict import (
    LARGEST_EXACT,
    StrictError,
    canonical,
    check,
    parse,
    parse_envelope,
    parse_output,
    read_arguments,
    sanitize,
)
from tests.support.needs import outside_data

pytestmark = pytest.mark.no_database


def nested(leaves, keys):
    return st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=12)


clean_text = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\x00"))
any_text = st.text(st.characters() | st.sampled_from("\x00\ud800\udfff"))
exact_numbers = st.integers(-LARGEST_EXACT, LARGEST_EXACT) | st.floats(-LARGEST_EXACT, LARGEST_EXACT)
strict_values = nested(st.none() | st.booleans() | exact_numbers | clean_text, clean_text)
any_values = nested(st.none() | st.integers() | st.floats() | any_text | st.binary(), any_text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"to": "a", "to": "b"}', "to: the key appears more than once"),
        ('{"to": 1, "t\\u006f": 1}', "to: the key appears more than once"),
        ('{"items": [{"n": 1}, {"n": NaN}]}', "items[1].n: NaN and Infinity"),
        ('{"n": -Infinity}', "n: NaN and Infinity"),
        ('{"n": 1e400}', "n: the number is beyond"),
        ('{"n": 9007199254740992}', "n: the number is beyond"),
        ('{"n": -9007199254740993.0}', "n: the number is beyond"),
        ('{"n": 1e16}', "n: the number is beyond"),
        ('{"n": ' + "9" * 5000 + "}", "n: the number is beyond"),
        ('{"n": 0.10000000000000001}', "n: the number cannot be kept exactly"),
        ('{"n": 1e-400}', "n: the number cannot be kept exactly"),
        ('{"n": 1e-99999999999999999999999}', "n: the number cannot be kept exactly"),
        ('{"a b": ["x\\u0000"]}', '["a b"][0]: the text contains a NUL'),
        ('{"a": "\\uD800"}', "a: the text contains half of a surrogate pair"),
        ('{"a": {"\\udfff": 1}}', 'a: in the key "\\udfff", the text contains half'),
        ('{"a": 1,}', "not valid JSON"),
        ('{"a": 1} {"a": 2}', "not valid JSON: Extra data at line 1, column 10"),
        ("[1]", "must be a JSON object, not an array"),
        ('"{}"', "must be a JSON object, not a string"),
        ('{"a":' + "[" * 64 + "]" * 64 + "}", "limit of 64 levels"),
        ("[" * 100_000, "limit of 64 levels"),
    ],
    ids=lambda text: text[:30],
)
def test_a_refusal_names_the_place_and_the_fault(text, said):
    with pytest.raises(StrictError, match=re.escape(said)):
        read_arguments(text)


@pytest.mark.parametrize(
    ("text", "spelled"),
    [
        ("9007199254740991", "9007199254740991"),
        ("5.0", "5"),
        ("1e3", "1000"),
        ("-0.0", "0"),
        ("19.90", "19.9"),
        ("0.30000000000000004", "0.30000000000000004"),
        ('"\\ud83d\\ude00"', '"😀"'),
        ('"\\\\u0000"', '"\\\\u0000"'),
        ("[" * 64 + "]" * 64, "[" * 64 + "]" * 64),
    ],
)
def test_what_can_be_kept_exactly_is_accepted(text, spelled):
    assert canonical(parse(text)) == spelled


def test_a_whole_number_is_an_int_however_it_is_written():
    assert [type(number) for number in parse("[5, 5.0, 5e0, 5.5]")] == [int, int, int, float]


@pytest.mark.parametrize("blank", [None, "", " \n", "null", "{}", {}])
def test_blank_arguments_mean_none(blank):
    assert read_arguments(blank) == {}


@pytest.mark.parametrize("arguments", [{"a": "é" * 50}, json.dumps({"a": "x" * 100})])
def test_arguments_over_the_limit_are_refused_with_its_name(arguments):
    with override_settings(MAX_ARGUMENT_BYTES=100), pytest.raises(StrictError, match="MAX_ARGUMENT_BYTES"):
        read_arguments(arguments)


@pytest.mark.parametrize("bad", ['{"n": NaN}', '{"n": 1, "n": 1}', '{"n": "\\u0000"}', '{"n": 1e99}'])
def test_a_fault_in_one_calls_arguments_spoils_only_those(bad):
    first, second = parse_envelope(f'[{{"arguments": {bad}}}, {{"arguments": {{"n": 1}}}}]'.encode())
    assert read_arguments(second["arguments"]) == {"n": 1}
    with pytest.raises(StrictError, match=r"^n: "):
        read_arguments(first["arguments"])


@pytest.mark.parametrize(
    "body", [b'{"a": "\xff"}', '{"a": 1}'.encode("utf-16"), b"[" * 300 + b"]" * 300, b""]
)
def test_an_envelope_that_is_not_json_in_utf8_or_is_absurdly_deep_is_refused(body):
    with pytest.raises(StrictError):
        parse_envelope(body)


def test_a_tools_output_is_spelled_out_and_not_refused():
    text = '{"id": 12345678901234567890, "x": NaN, "s": "a\\u0000\\ud800", "d": 0.10000000000000001, "p": 0.1234567890123456789012}'  # noqa: E501
    assert parse_output(text) == {
        "id": "12345678901234567890",
        "x": "NaN",
        "s": "a\\u0000\\ud800",
        "d": 0.1,
        "p": "0.1234567890123456789012",
    }


def test_output_that_is_too_deep_is_cut_visibly():
    value = parse_output("[" * 200 + "]" * 200)
    check(value)
    assert "left out" in canonical(value)


@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_the_rfc_8785_vectors(name):
    given, wanted = (outside_data(f"jcs/{folder}/{name}.json").read_bytes() for folder in ("input", "output"))
    assert canonical(json.loads(given)).encode() == wanted
    if name == "values":  # it has 333333333.33333329 and 1E30
        with pytest.raises(StrictError, match=r"numbers\[0\]"):
            parse(given)
    else:
        assert canonical(parse(given)).encode() == wanted


@given(strict_values, st.booleans())
def test_a_strict_value_survives_any_spelling_and_has_one_canonical_form(value, escaped):
    parsed = parse(json.dumps(value, ensure_ascii=escaped).encode())
    assert parsed == value == sanitize(value)
    assert canonical(parse(canonical(parsed))) == canonical(value)


@given(st.from_regex(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,20})?([eE][+-]?[0-9]{1,3})?", fullmatch=True))
def test_an_accepted_number_is_never_changed(digits):
    try:
        kept = canonical(parse(digits))
    except StrictError:
        return
    assert Decimal(kept) == Decimal(digits)


@given(
    st.lists(st.sampled_from([*'{}[]:,"\\ 1.e-', '"a"', "NaN", "\\u0000", "\ud800", "null"])).map("".join)
    | st.binary()
)
def test_any_input_is_either_refused_or_strict(text):
    try:
        value = parse(text)
    except StrictError as error:
        check(str(error))
    else:
        assert parse(canonical(value)) == value


@given(any_values)
def test_anything_sanitized_is_strict(value):
    clean = sanitize(value)
    assert parse(canonical(clean)) == clean


def test_oversized_arguments_are_refused_for_their_size_before_they_are_walked():
    with pytest.raises(StrictError, match="SECONDKEY_MAX_ARGUMENT_BYTES"):
        read_arguments(parse_envelope('{"first": NaN, "rest": "' + "x" * 1024**2 + '"}'))
