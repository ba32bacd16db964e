"""`secondkey policy`: test it, replay a draft of it, and see how it has worked."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from secondkey.cli.catalog import printable
from secondkey.cli.common import tenant_option
from secondkey.cli.tables import print_table
from secondkey.startup import open_tenant, set_up_django
from secondkey_common.errors import Refusal

if TYPE_CHECKING:
    from dispatch.catalog.in_force import Catalog
    from secondkey.analysis.cases import Outcome
    from secondkey.analysis.insights.report import Report
    from secondkey.analysis.insights.spread import Spread
    from secondkey.analysis.replay import Finding, Replay

FILE = click.Path(path_type=Path)
SINCE = "Such as 24h, 7d, 2026-10-01 or last-quarter."
shadow_option = click.option("--shadow", is_flag=True, help="Treat shadow rules as if they were in force.")
enforce_option = click.option("--enforce", is_flag=True, help="Judge as if no agent were under `observe`.")


class CannotTell(click.ClickException):
    exit_code = 2


@contextmanager
def faults_apart_from_failures() -> Iterator[None]:
    """So that a CI job can tell a broken file (2) from a check that failed (1)."""
    try:
        yield
    except Refusal as error:
        raise CannotTell("\n".join(map(printable, str(error).split("\n")))) from error


@click.group()
def policy() -> None:
    """Test policy, replay a draft over history, and see how it has worked."""


@policy.command()
@click.argument("files", metavar="[CASES]...", nargs=-1, type=FILE)
@click.option("--config", type=FILE, metavar="FILE", help="In place of the one that the cases name.")
@click.option("--verbose", "-v", is_flag=True, help="List the cases that pass too.")
@click.option("--tenant", hidden=True, expose_value=False)
@shadow_option
@enforce_option
@faults_apart_from_failures()
def test(files: tuple[Path, ...], config: Path | None, verbose: bool, shadow: bool, enforce: bool) -> None:
    """Check a configuration against cases (by default, policy.test.yaml). It needs no server or data.

    Exits with 1 if a case fails, and 2 if a file is at fault.
    """
    set_up_django()
    from dispatch.configuring.load import load
    from secondkey.analysis.cases import Suite, rules_never_matched

    by_config: dict[Path, list[Suite]] = {}
    for suite in map(Suite, files or [Path("policy.test.yaml")]):
        by_config.setdefault(config or suite.config_path, []).append(suite)
    passed = failed = 0
    for path, suites in by_config.items():
        catalog = _supposing(load(path).catalog, shadow=shadow, enforce=enforce)
        outcomes = [outcome for suite in suites for outcome in suite.run(catalog)]
        for outcome in outcomes:
            _show_outcome(outcome, verbose=verbose)
            passed, failed = passed + (not outcome.failure), failed + bool(outcome.failure)
        if untested := rules_never_matched(catalog, outcomes):
            click.echo(printable(f"No case matches these rules of {path}: {', '.join(untested)}"))
    click.secho(f"{passed:,} passed, {failed:,} failed", fg="red" if failed else "green")
    sys.exit(1 if failed else 0)


@policy.command()
@click.argument("file", type=FILE)
@click.option("--since", default="30d", show_default=True, help=SINCE)
@click.option(
    "--json", "as_json", is_flag=True, help="One JSON object for each call listed. Totals go to stderr."
)
@click.option("--check", is_flag=True, help="Exit with 1 if any decision would change, or cannot be judged.")
@shadow_option
@enforce_option
@tenant_option
@faults_apart_from_failures()
def replay(
    file: Path, since: str, as_json: bool, check: bool, shadow: bool, enforce: bool, tenant: str
) -> None:
    """List each recorded decision that a draft would change, and those it cannot judge. Nothing is run.

    With --check, keep --since within your retention: an erased call cannot be judged.
    """
    open_tenant(tenant)
    from dispatch.configuring.apply import agents_of
    from dispatch.configuring.load import load
    from secondkey.analysis.insights.periods import start_of
    from secondkey.analysis.replay import Replay

    draft = load(file, agents_of(tenant)).catalog
    replaying = Replay(tenant, _supposing(draft, shadow=shadow, enforce=enforce), start_of(since))
    for batch in replaying.batches(actor="cli"):
        for finding in batch:
            click.echo(json.dumps(finding.to_json()) if as_json else printable(_line(finding)))
    for line in _summary(replaying):
        click.echo(line, err=as_json)
    sys.exit(1 if check and (replaying.changes or replaying.unjudged) else 0)


@policy.command()
@click.option("--since", default="7d", show_default=True, help=SINCE)
@click.option("--json", "as_json", is_flag=True, help="Every figure, as one JSON object.")
@tenant_option
def insights(since: str, as_json: bool, tenant: str) -> None:
    """Errors, latency, the cost of a success, and what came of each hold and shadow rule."""
    open_tenant(tenant)
    from audit.upkeep import bring_up_to_date
    from secondkey.analysis.insights.periods import start_of
    from secondkey.analysis.insights.report import report_on

    if warning := bring_up_to_date(tenant, seconds=10):
        click.echo(warning, err=True)
    report = report_on(tenant, start_of(since))
    if as_json:
        return click.echo(json.dumps({**asdict(report), "since": report.since.isoformat()}, indent=2))
    click.echo(f"{report.calls:,} calls, since {report.since:%Y-%m-%d %H:%M} UTC.\n")
    for table in _tables(report):
        if len(table) > 1:
            print_table(table)
    if seen := report.observed:
        click.echo(
            f"Of {seen.calls:,} calls that were only observed, the rules would have held {seen.held:,} "
            f"({seen.holds_a_day:,.1f} a day) and denied {seen.denied:,}. To list them: "
            "secondkey audit search observed:hold,deny"
        )
    for hold in report.holds:
        if hold.always_approved:
            click.echo(printable(f"{hold.rule} was approved unchanged all {hold.approved:,} times."))
    return None


def _supposing(catalog: "Catalog", *, shadow: bool, enforce: bool) -> "Catalog":
    from secondkey.analysis.verdicts import with_shadows_in_force, without_observing

    catalog = with_shadows_in_force(catalog) if shadow else catalog
    return without_observing(catalog) if enforce else catalog


def _show_outcome(outcome: "Outcome", *, verbose: bool) -> None:
    name, verdict = printable(outcome.case.name), outcome.verdict
    if not outcome.failure:
        if verbose:
            click.echo(f"{click.style('ok  ', fg='green')} {name}")
        return
    click.echo(f"{click.style('FAIL', fg='red', bold=True)} {name}\n  {printable(outcome.failure)}")
    if verdict.message:
        click.echo(f"  the model is told ({verdict.code}): {printable(verdict.message)}")
    for rule in verdict.decision.rules:
        result = f"{rule.result}: {rule.error}" if rule.error else rule.result
        click.echo(printable(f"    {rule.name} ({'shadow ' * rule.shadow}{rule.then}): {result}"))
    click.echo()


def _line(finding: "Finding") -> str:
    call, before, after = finding.call, finding.before, finding.after
    change = f"{before.label} -> {after.label}" if before and after else "cannot judge"
    return f"{call.created_at:%Y-%m-%d %H:%M}  {call.id}  {change:<16}  {call.tool}: {finding.explanation}"


def _summary(done: "Replay") -> Iterator[str]:
    yield (
        f"Calls since {done.since:%Y-%m-%d %H:%M} UTC: {done.changes.total():,} would change, "
        f"{done.unjudged.total():,} cannot be judged and {done.same:,} stay the same."
    )
    for (before, after), count in done.changes.most_common():
        yield f"  {count:>7,}  {before} -> {after}"
    yield from (f"  {count:>7,}  {why.replace('_', ' ')}" for why, count in done.unjudged.most_common())
    yield from done.caveats()


def _tables(report: "Report") -> Iterator[list[list[str]]]:
    yield [
        ["Errors", "calls", *(f"runs: {outcome}" for outcome in report.runs)],
        *([each.name, *_counts(each.calls, *each.runs.values())] for each in report.errors),
    ]
    yield [
        ["Latency, p50 / p95", "calls", "no sandbox", "warm", "cold"],
        *(
            [each.tool, *_counts(each.calls), *map(_spread, (each.remote, each.warm, each.cold))]
            for each in report.tools
        ),
    ]
    yield [
        ["For each success", "runs", "successes", "calls", "tokens", "cost"],
        *(
            [
                each.agent,
                *_counts(each.runs, each.successes),
                f"{used.calls:.1f}",
                f"{used.tokens:,.0f}",
                f"{used.cost:.4f}",
            ]
            for each in report.agents
            if (used := each.for_a_success)
        ),
    ]
    fates = ("held", "approved", "edited", "rejected", "lapsed", "waiting")
    yield [
        ["Holds", *fates, "approval rate", "decided in, p50 / p95"],
        *(
            [each.rule, *_counts(*(getattr(each, fate) for fate in fates)), rate, _spread(each.decision_ms)]
            for each in report.holds
            for rate in ["-" if each.approval_rate is None else f"{each.approval_rate:.0%}"]
        ),
    ]
    yield [
        ["Only observed", "then", "calls", "a day", "busiest day"],
        *(
            [each.rule, each.then, *_counts(each.calls), f"{each.a_day:,.1f}", *_counts(each.busiest_day)]
            for each in (report.observed.rules if report.observed else ())
        ),
    ]
    yield [
        ["Shadow rules", "then", "matched", "would change", "errors"],
        *(
            [each.rule, each.then, *_counts(each.matched, each.changes, each.errors)]
            for each in report.shadows
        ),
    ]


def _counts(*numbers: int) -> list[str]:
    return [f"{number:,}" for number in numbers]


def _spread(spread: "Spread | None") -> str:
    from secondkey_common.templatetags.display import milliseconds

    return f"{milliseconds(spread.p50)} / {milliseconds(spread.p95)}" if spread else "-"
