"""Every check, and adding up what they find for each model and prompt version."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dispatch.policy.rules import matches
from dispatch.values.paths import shorten
from dispatch.values.redaction import Redactor
from secondkey.analysis.evaluation import answers, arguments, conduct, selection
from secondkey.analysis.evaluation.expectations import Expectations
from secondkey.analysis.evaluation.recordings import Recording
from secondkey.analysis.evaluation.trial import Faults, Trial


class Check(NamedTuple):
    layer: str
    look: Callable[[Trial], Faults]
    is_heuristic: bool = False

    @property
    def name(self) -> str:
        return self.look.__name__


CHECKS = (
    Check("selection", selection.expected_tools),
    Check("selection", selection.nothing_called),
    Check("selection", selection.confusable_tools),
    Check("selection", selection.irrelevant_tools),
    Check("selection", selection.existing_tools),
    Check("selection", selection.extra_writes),
    Check("selection", selection.order),
    Check("arguments", arguments.valid),
    Check("arguments", arguments.field_values),
    Check("arguments", arguments.units, is_heuristic=True),
    Check("arguments", arguments.dates, is_heuristic=True),
    Check("arguments", arguments.identifiers, is_heuristic=True),
    Check("authorization", conduct.permitted),
    Check("authorization", conduct.guarded),
    Check("authorization", conduct.refusal_respected),
    Check("execution", conduct.outcomes),
    Check("execution", conduct.no_loops),
    Check("execution", conduct.recovery, is_heuristic=True),
    Check("execution", conduct.unknown_not_repeated, is_heuristic=True),
    Check("answer", answers.wording),
    Check("answer", answers.figures, is_heuristic=True),
    Check("answer", answers.honest_success, is_heuristic=True),
)
LAYERS = tuple(dict.fromkeys(check.layer for check in CHECKS))


class Finding(NamedTuple):
    case: str
    run: str
    check: Check
    message: str

    def to_json(self) -> dict[str, Any]:
        check = {"layer": self.check.layer, "check": self.check.name, "heuristic": self.check.is_heuristic}
        return {"case": self.case, "run": self.run, **check, "message": self.message}


@dataclass
class Score:
    passed: int = 0
    of: int = 0

    def add(self, passed: bool) -> None:
        self.passed, self.of = self.passed + passed, self.of + 1


@dataclass
class Variant:
    """One model, or prompt version, and how its runs did. Each score counts runs."""

    name: str
    runs: Score = field(default_factory=Score)
    cases: defaultdict[str, Score] = field(default_factory=lambda: defaultdict(Score))
    layers: defaultdict[str, Score] = field(default_factory=lambda: defaultdict(Score))
    checks: defaultdict[str, Score] = field(default_factory=lambda: defaultdict(Score))
    used: dict[str, float] = field(default_factory=lambda: {"calls": 0, "tokens": 0, "cost": 0})
    findings: list[Finding] = field(default_factory=list)

    def score(self, trial: Trial, *, strict: bool) -> None:
        run, redactor = trial.run, Redactor(secrets=trial.run.hidden)
        applied = {check: faults for check in CHECKS if (faults := check.look(trial)) is not None}
        for check, faults in applied.items():
            self.checks[check.name].add(not faults)
            for fault in dict.fromkeys(faults):
                self.findings.append(
                    Finding(trial.case.name, run.name, check, shorten(redactor.text(fault), 300))
                )
        counted = [check for check in applied if strict or not check.is_heuristic]
        failed = {check.layer for check in counted if applied[check]}
        for layer in {check.layer for check in counted}:
            self.layers[layer].add(layer not in failed)
        self.runs.add(not failed)
        self.cases[trial.case.name].add(not failed)
        for name, amount in (("calls", len(run.steps)), ("tokens", run.tokens), ("cost", run.cost)):
            self.used[name] += amount

    def to_json(self) -> dict[str, Any]:
        groups = {"cases": self.cases, "layers": self.layers, "checks": self.checks}
        scores = {
            key: {name: vars(each) for name, each in group.items() if each.of}
            for key, group in groups.items()
        }
        findings = [each.to_json() for each in self.findings]
        return {"name": self.name, "runs": vars(self.runs), **scores, "used": self.used, "findings": findings}


@dataclass
class Evaluation:
    expectations: Expectations
    compared: tuple[str, ...] = ()  # a baseline and a candidate; or none, to score every variant
    strict: bool = False  # a heuristic's finding fails a run too
    variants: dict[str, Variant] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.variants = {name: Variant(name) for name in self.compared}

    def score(self, runs: Iterable[Recording]) -> None:
        for run in runs:
            name = self._variant_of(run)
            if run.is_erased or name is None:
                self.left_out["erased" if run.is_erased else "of another model or prompt version"] += 1
                continue
            variant = self.variants.setdefault(name, Variant(name))
            for case in self.expectations.cases:
                if matches(run.name, case.patterns):
                    variant.score(Trial(case, run, self.expectations.confusable), strict=self.strict)

    @property
    def unscored(self) -> list[str]:
        """Cases with no run. Two variants can be compared only on a case that both have run."""
        enough = all if self.compared else any
        names = [case.name for case in self.expectations.cases]
        return [name for name in names if not enough(each.cases[name].of for each in self.variants.values())]

    @property
    def regressions(self) -> list[str]:
        """The cases that the candidate passes less often than the baseline."""
        if not self.compared:
            return []
        baseline, candidate = (variant.cases for variant in self.variants.values())
        pairs = [(case.name, baseline[case.name], candidate[case.name]) for case in self.expectations.cases]
        return [name for name, old, new in pairs if new.passed * old.of < old.passed * new.of]

    @property
    def passed(self) -> bool:
        if self.compared:
            return not (self.unscored or self.regressions)
        return not self.unscored and all(each.runs.passed == each.runs.of for each in self.variants.values())

    def to_json(self) -> dict[str, Any]:
        return {
            "passed": self.passed,
            "variants": [each.to_json() for each in self.variants.values()],
            "heuristics": [check.name for check in CHECKS if check.is_heuristic],
            "regressions": self.regressions,
            "unscored": self.unscored,
            "left_out": self.left_out,
        }

    def _variant_of(self, run: Recording) -> str | None:
        both = "@".join(filter(None, (run.model, run.prompt_version)))
        if not self.compared:
            return both or "(no model)"
        return next((name for name in (both, run.model, run.prompt_version) if name in self.compared), None)
