"""The reference of the files for policy tests and evaluation, of its checks, and of replay's reasons."""

from docs.generate import keys, schema
from docs.generate.markdown import code, lead_and_rest, page_of, table
from secondkey.analysis import cases, replay
from secondkey.analysis.evaluation import expectations, scoring

POLICY_TESTS = """
The keys of `policy.test.yaml`, which [`secondkey policy test`](commands.md#secondkey-policy-test) runs.
[The guide](../guides/tuning.md#testing-policy) has an example.
"""
EVALUATION = """
The keys of a file for [`secondkey eval`](commands.md#secondkey-eval).
[The guide](../guides/evaluation.md) has an example.
"""
CHECKS = """
`secondkey eval` makes these checks. A heuristic's findings are shown, but fail a run only with `--strict`.
Checks that do not apply to a run are not counted.
"""
REPLAY = """
[`secondkey policy replay`](commands.md#secondkey-policy-replay) lists each call that it cannot judge, with
one of these reasons.
"""


def page():
    reasons = [
        (code(name), f"{said} {replay.DETAILS.get(name, '')}".strip())
        for name, said in replay.REASONS.items()
    ]
    return page_of(
        "Test files",
        *("## Policy tests", POLICY_TESTS, _keys(cases.CaseFile), "Each of `cases` has:", _keys(cases.Case)),
        *("## Evaluation", EVALUATION, _keys(expectations.Expectations)),
        *("Each of `cases` has:", _keys(expectations.Case)),
        *("Each of `calls` has:", _keys(expectations.ExpectedCall)),
        lead_and_rest(expectations.ExpectedCall.__doc__)[0],
        *("## Checks", CHECKS, *_checks()),
        *("## Replay", REPLAY, table(("Reason", "When"), reasons)),
    )


def _keys(model):
    document = schema.as_written(model)
    return table(keys.HEADINGS, _rows(document, document.get("$defs", {})))


def _rows(model, models, within=""):
    """A small map's keys are listed with dots, as in `run.labels`."""
    for name, key in keys.in_order(model):
        inner = models.get(key.get("anyOf", [key])[0].get("$ref", "").rpartition("/")[2])
        assert key["description"] or inner, f"{name} needs a description"
        if key["description"]:
            yield keys.row(within + name, key, is_required=name in model.get("required", ()))
        if inner and name != "defaults":
            yield from _rows(inner, models, f"{name}.")


def _checks():
    said = {check: lead_and_rest(check.look.__doc__) for check in scoring.CHECKS}
    rows = [
        (code(check.name), check.layer, "yes" * check.is_heuristic, when) for check, (when, _) in said.items()
    ]
    return table(("Check", "Layer", "Heuristic", "Fails when"), rows), *(note for _, note in said.values())
