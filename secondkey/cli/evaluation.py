"""`secondkey eval`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from secondkey.cli.catalog import printable
from secondkey.cli.common import tenant_option
from secondkey.cli.policy import FILE, SINCE, faults_apart_from_failures
from secondkey.cli.tables import print_table
from secondkey.startup import open_tenant
from secondkey_common.errors import Refusal

if TYPE_CHECKING:
    from secondkey.analysis.evaluation.scoring import Evaluation, Score, Variant

MOST_FINDINGS = 50


@click.command()
@click.argument("file", type=FILE)
@click.option(
    "--compare",
    nargs=2,
    metavar="BASELINE CANDIDATE",
    help="Each a model, a prompt version, or MODEL@VERSION. Only a regression then fails.",
)
@click.option("--since", default="30d", show_default=True, help=SINCE)
@click.option("--agent", default="", metavar="NAME", help="Only this agent's runs.")
@click.option("--strict", is_flag=True, help="A heuristic's finding fails a run too.")
@click.option("--json", "as_json", is_flag=True, help="Every score and finding, as one JSON object.")
@tenant_option
@faults_apart_from_failures()
def eval(
    file: Path,
    compare: tuple[str, str] | None,
    since: str,
    agent: str,
    strict: bool,
    as_json: bool,
    tenant: str,
) -> None:
    """Score recorded runs against expected calls, layer by layer.

    Exits with 1 if a run fails or a case has no run, and 2 if the file is at fault.
    """
    if compare and compare[0] == compare[1]:
        raise Refusal("--compare needs two different names.")
    open_tenant(tenant)
    from dispatch.catalog.in_force import current_catalog
    from secondkey.analysis.evaluation.expectations import read_expectations
    from secondkey.analysis.evaluation.recordings import recordings
    from secondkey.analysis.evaluation.scoring import Evaluation
    from secondkey.analysis.insights.periods import start_of

    expectations = read_expectations(file, current_catalog(tenant))
    patterns = [pattern for case in expectations.cases for pattern in case.patterns]
    evaluation = Evaluation(expectations, compare or (), strict)
    evaluation.score(recordings(tenant, patterns, since=start_of(since), agent=agent))
    click.echo(json.dumps(evaluation.to_json(), indent=2)) if as_json else _show(evaluation)
    sys.exit(0 if evaluation.passed else 1)


def _show(evaluation: "Evaluation") -> None:
    variants = [each for each in evaluation.variants.values() if each.runs.of]
    for variant in variants:
        _show_findings(variant, strict=evaluation.strict)
    if variants:
        print_table(list(_rows(evaluation, variants)))
        counted = (
            "It fails a run, as --strict asks." if evaluation.strict else "It fails a run only with --strict."
        )
        click.echo(f"~ marks a heuristic, which can be wrong either way. {counted}")
    for why, count in evaluation.left_out.items():
        click.echo(f"Runs left out as {why}: {count:,}")
    for case in evaluation.expectations.cases:
        if case.name in evaluation.unscored:
            lacking = " or ".join(
                name for name in evaluation.compared if not evaluation.variants[name].cases[case.name].of
            )
            whose = f" of {lacking}" if lacking else ""
            click.secho(
                printable(f"{case.name}: no run{whose} is named {' or '.join(case.patterns)}"), fg="red"
            )
    if worse := evaluation.regressions:
        baseline, candidate = evaluation.compared
        click.secho(printable(f"{candidate} does worse than {baseline} on: {', '.join(worse)}"), fg="red")
    click.secho("Passed." if evaluation.passed else "Failed.", fg="green" if evaluation.passed else "red")


def _show_findings(variant: "Variant", *, strict: bool) -> None:
    heading = None
    for finding in variant.findings[:MOST_FINDINGS]:
        if heading != (heading := f"{finding.run} ({variant.name})"):
            click.secho(printable(heading), bold=True)
        check = finding.check
        label = f"{check.layer}/{check.name}{' ~' * check.is_heuristic}"
        colour = "yellow" if check.is_heuristic and not strict else "red"
        click.echo(f"  {click.style(label, fg=colour)}: {printable(finding.message)}")
    if (more := len(variant.findings) - MOST_FINDINGS) > 0:
        click.echo(f"... and {more:,} more findings, which --json lists")
    if heading:
        click.echo()


def _rows(evaluation: "Evaluation", variants: list["Variant"]) -> Iterator[list[str]]:
    from secondkey.analysis.evaluation.scoring import CHECKS, LAYERS

    yield ["Runs that pass", *(each.name for each in variants)]
    for layer in LAYERS:
        yield [layer, *(_score(each.layers[layer]) for each in variants)]
        for check in CHECKS:
            scores = [each.checks[check.name] for each in variants]
            if check.layer == layer and any(score.of for score in scores):
                yield [f"  {check.name}{' ~' * check.is_heuristic}", *map(_score, scores)]
    yield ["every layer", *(_score(each.runs) for each in variants)]
    for case in evaluation.expectations.cases:
        yield [f"  {case.name}", *(_score(each.cases[case.name]) for each in variants)]
    for measure, style in (("calls", ".1f"), ("tokens", ",.0f"), ("cost", ".4f")):
        yield [
            f"{measure} in a run",
            *(format(each.used[measure] / each.runs.of, style) for each in variants),
        ]


def _score(score: "Score") -> str:
    return f"{score.passed:,}/{score.of:,}" if score.of else "-"
