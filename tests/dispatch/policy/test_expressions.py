import pytest

from dispatch.policy.cel.expressions import LOOP_STEPS, ExpressionError, expression

pytestmark = pytest.mark.no_database


def value_of(source, expect=None, **args):
    return expression(source).evaluate({"args": args, "now": "2026-03-01T10:30:00+00:00"}, expect)


def test_it_names_the_variables_that_it_reads_and_no_others():
    source = 'args.items.all(run, run.id != "resource.x") && has(principal.id)'
    assert expression(source).names == {"args", "principal"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("args.missing > 1", "args.missing is missing"),
        ('principal.id == "a"', "it reads principal, and this call has none"),
        ("1 / args.zero == 1", "divide by zero"),
        ("args.zero", "it must give true or false"),
        ("lists.range(100000).all(x, x >= 0)", "the limit of 10,000 steps"),
    ],
)
def test_an_error_is_raised_and_never_taken_for_true(source, message):
    with pytest.raises(ExpressionError, match=message):
        value_of(source, bool, zero=0)


def test_the_limit_that_is_named_is_the_real_one_and_membership_has_none():
    loop = "args.items.exists(item, item == 1)"
    assert value_of(loop, items=[0] * (LOOP_STEPS - 1)) is False
    with pytest.raises(ExpressionError, match="the limit of 10,000 steps"):
        value_of(loop, items=[0] * LOOP_STEPS)
    assert value_of("1 in args.items", items=[0] * 10 * LOOP_STEPS + [1]) is True


@pytest.mark.parametrize(
    "source",
    ['{"a": 1}[args.text]', 'args.text.matches(args.text + "(")', "int(args.text)", "money(1, args.text)"],
)
def test_a_message_holds_no_value(source):
    with pytest.raises(ExpressionError) as error:
        value_of(source, text="hunter2")
    assert "hunter2" not in str(error.value)


def test_true_is_not_a_whole_number_but_two_point_zero_is():
    assert value_of("args.n * 3", int, n=2.0) == 6
    with pytest.raises(ExpressionError):
        value_of("args.n", int, n=True)


def test_text_with_nul_is_refused_and_not_cut():
    with pytest.raises(ExpressionError, match="NUL"):
        value_of('args.to[0].endsWith("@x.test")', to=["a@x.test\0@other.test"])


def test_a_very_large_number_still_compares():
    assert value_of("args.n > 100", n=10**30) is True


def test_answers_are_json_in_a_steady_order():
    answer = value_of('{"z": now + duration("1h"), "a": now.getHours(), "m": duration("2m")}')
    assert list(answer.items()) == [("a", 10), ("m", "120s"), ("z", "2026-03-01T11:30:00Z")]


@pytest.mark.parametrize("source", ["1.0 / 0.0", 'b"x"', "{1: 2}", "args.?a"])
def test_an_answer_that_json_cannot_hold_is_an_error(source):
    with pytest.raises(ExpressionError):
        value_of(source)


@pytest.mark.parametrize(
    ("source", "message"), [("arg.x", "did you mean args"), ("args.x >", "column"), ("", "Syntax error")]
)
def test_a_faulty_source_says_why(source, message):
    with pytest.raises(ExpressionError, match=message):
        expression(source)


@pytest.mark.parametrize(
    ("amount", "currency", "shown"),
    [
        (123456, "USD", "$1,234.56"),
        (-5, "eur", "-€0.05"),
        (1500, "JPY", "¥1,500"),
        (1500, "KWD", "1.500 KWD"),
    ],
)
def test_money_knows_each_currencys_minor_unit(amount, currency, shown):
    assert value_of("money(args.amount, args.currency)", amount=amount, currency=currency) == shown


@pytest.mark.parametrize(
    ("path", "root", "within"),
    [
        ("/srv/data", "/srv/data/", True),
        ("//srv/./data/a/../b", "/srv/data", True),
        ("/srv/data/../secrets", "/srv/data", False),
        ("/srv/database", "/srv/data", False),
        ("docs/a.md", ".", True),
        ("docs/../../a.md", ".", False),
        ("c:/data/a", "C:\\Data", True),
        ("C:\\Data\\..\\a", "C:\\Data", False),
    ],
)
def test_path_within_resolves_dots_and_compares_whole_names(path, root, within):
    assert value_of("path_within(args.path, args.root)", path=path, root=root) is within


@pytest.mark.parametrize("path", ["etc/passwd", "~/x", "/tmp/..\\etc", ""])
def test_a_doubtful_path_is_an_error_so_that_it_passes_no_deny_rule(path):
    with pytest.raises(ExpressionError, match="cannot tell"):
        value_of('path_within(args.path, "/etc")', path=path)
