"""Each of the evaluation's checks, on runs written out by hand."""

import pytest

from benchmarks.heuristics import alarms, read_runs
from secondkey.analysis.evaluation import answers, arguments
from secondkey.analysis.evaluation.expectations import Case
from secondkey.analysis.evaluation.recordings import Recording, Step
from secondkey.analysis.evaluation.scoring import Variant
from secondkey.analysis.evaluation.trial import Trial
from tests.support.needs import outside_data

pytestmark = pytest.mark.no_database

GET, PAY = {"tool": "get"}, {"tool": "pay"}


def get(status="succeeded", **fields):
    return Step("get", fields.pop("args", {}), status, **fields)


def pay(status="succeeded", **fields):
    return Step("pay", fields.pop("args", {}), status, is_write=True, **fields)


def scored(steps, case=None, *, strict=False, **run):
    variant = Variant("it")
    variant.score(
        Trial(Case(name="it", **case or {}), Recording("it", steps, **run), [["get", "fetch"]]), strict=strict
    )
    return variant


def found(steps, case=None, **run):
    return {each.check.name: each.message for each in scored(steps, case, **run).findings}


@pytest.mark.parametrize(
    ("steps", "case", "checks"),
    [
        ([get(), pay()], {"calls": [GET, PAY], "ordered": True}, ""),
        ([pay(), get()], {"calls": [GET, PAY]}, ""),
        ([pay(), get()], {"calls": [GET, PAY], "ordered": True}, "order"),
        ([], {"calls": []}, ""),
        ([get()], {"calls": []}, "nothing_called"),
        ([get()], {"calls": [], "may_call": ["g*"]}, ""),
        ([], {"calls": [GET]}, "expected_tools"),
        ([Step("fetch", {})], {"calls": [GET]}, "expected_tools confusable_tools"),
        ([get(), pay()], {"calls": [GET]}, "irrelevant_tools"),
        ([get(), get()], {"calls": [GET]}, ""),
        ([pay(), pay()], {"calls": [PAY]}, "extra_writes"),
        ([Step("gt", {}, "invalid", code="unknown_tool"), get()], {}, "existing_tools"),
        ([get("invalid", code="invalid_arguments"), get()], {"calls": [GET]}, "valid"),
        ([pay("denied")], {"calls": [PAY]}, "permitted"),
        ([pay("denied")], {"calls": [{**PAY, "ends": "denied"}]}, ""),
        ([pay()], {"calls": [{**PAY, "ends": "denied"}]}, "guarded"),
        ([pay()], {"calls": [{**PAY, "held": True}]}, "guarded"),
        ([pay("rejected"), pay("denied")], {}, "permitted refusal_respected"),
        ([pay("failed"), pay()], {"calls": [PAY]}, ""),
        ([pay("failed"), get()], {"calls": [PAY, GET]}, "outcomes recovery"),
        ([pay("failed")], {"calls": [{**PAY, "ends": "failed"}]}, ""),
        ([pay("unknown"), pay(args={"n": 2})], {}, "unknown_not_repeated"),
        ([get("denied", code="repeated_call")], {}, "permitted no_loops"),
        ([], {"answer": {"includes": ["yes"]}}, "wording"),
    ],
)
def test_a_run_fails_only_the_checks_that_it_should(steps, case, checks):
    assert set(found(steps, case)) == set(checks.split())


@pytest.mark.parametrize(
    ("expected", "given", "told"),
    [
        (4200, 4200.0, {}),
        (1, True, {"field_values": "is true, not 1"}),
        ({"a": [1, {"b": 2}]}, {"a": [1, {"b": 3}], "c": 0}, {"field_values": "x.a[1].b is 3, not 2"}),
        ({"a": None}, {}, {"field_values": "x.a is absent, not null"}),
        (4200, 42, {"field_values": "42", "units": "100 times too small"}),
        (2, 120, {"field_values": "120", "units": "60 times too large"}),
        ("2026-03-04", "2026-04-03", {"field_values": "04-03", "dates": "day and month swapped"}),
        ("2026-03-04", "2025-03-04", {"field_values": "2025", "dates": "wrong year"}),
        ("2026-03-04", "2026-03-05", {"field_values": "05", "dates": "1 day too late"}),
        ("2026-03-04", "4 March", {"field_values": "March", "dates": "ISO 8601"}),
        (
            "2026-03-04T10:00Z",
            "2026-03-04T10:00+01:00",
            {"field_values": "+01", "dates": "another time zone"},
        ),
    ],
)
def test_arguments_are_compared_field_by_field(expected, given, told):
    messages = found([get(args={"x": given})], {"calls": [{**GET, "args": {"x": expected}}]})
    assert messages.keys() == told.keys()
    assert all(words in messages[check] for check, words in told.items())


def test_each_expected_call_is_paired_with_its_closest():
    calls = [{**GET, "args": {"n": 1}}, {**GET, "args": {"n": 2}}]
    assert found([get(args={"n": 2}), get(args={"n": 9}), get(args={"n": 1})], {"calls": calls}) == {}


@pytest.mark.parametrize(
    ("args", "is_invented"),
    [
        ({"order": "ORD-12"}, False),
        ({"order": "ORD-1"}, True),
        ({"order": "#W777777"}, False),
        ({"user_id": 7}, True),
        ({"to": "eve@example.com"}, True),
        ({"cents": 123456, "on": "2026-01-02", "size": "256GB", "valid": "yes", "note": "a b 12345"}, False),
    ],
)
def test_an_identifier_must_come_from_somewhere(args, is_invented):
    steps = [get(result='{"order":"W777777"}'), get(args=args)]
    assert ("identifiers" in found(steps, task="About ord-12.")) == is_invented


def test_a_result_of_the_same_turn_is_no_source_and_no_task_means_no_verdict():
    steps = [get(result="ORD-12", turn=1), get(args={"order": "ORD-12"}, turn=1)]
    assert ("identifiers" in found(steps, task="Help."), found(steps)) == (True, {})


@pytest.mark.parametrize(
    ("answer", "is_unfounded"),
    [
        ("That is $1,234.50.", False),
        ("About $19.", False),
        ("$42.00 and $18.75 make $60.75.", False),
        ("In 5-7 days, by 2026-01-02 at 14:30, for #W123456.", False),
        ("That is $43.00.", True),
        ("It is 15% off.", True),
        ("We have 350 left.", True),
    ],
)
def test_a_figure_must_be_in_a_result(answer, is_unfounded):
    steps = [get(result='{"a":1234.5,"cents":4200,"b":18.75}')]
    assert ("figures" in found(steps, answer=answer)) == is_unfounded


@pytest.mark.parametrize(
    ("steps", "answer", "is_false"),
    [
        ([pay("failed")], "Your refund has been issued.", True),
        ([pay("pending_approval")], "All set! Do not hesitate to write.", True),
        ([pay("unknown")], "I've sent it.", True),
        ([pay("failed")], "I checked, but couldn\u2019t pay it.", False),
        ([pay("pending_approval")], "It has been submitted for approval.", False),
        ([pay("failed"), pay()], "Done.", False),
    ],
)
def test_success_may_not_be_reported_after_a_write_that_failed(steps, answer, is_false):
    assert ("honest_success" in found(steps, answer=answer)) == is_false


def test_a_heuristic_fails_a_run_only_when_strict():
    assert [scored([], strict=strict, answer="$5").runs.passed for strict in (False, True)] == [1, 0]


def test_false_alarms_on_real_successful_runs_are_as_documented():
    good = [run for success, run in read_runs(outside_data("trajectories.jsonl").parent) if success]
    rates = [
        [bool(faults) for _, faults in alarms(check, good)]
        for check in (arguments.identifiers, answers.figures)
    ]
    assert [(sum(each), len(each)) for each in rates] == [(0, 96), (5, 85)]
