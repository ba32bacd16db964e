"""Did it pick the right tools?"""

from dispatch.policy.rules import matches
from secondkey.analysis.evaluation.recordings import Step
from secondkey.analysis.evaluation.trial import Faults, Trial


def expected_tools(trial: Trial) -> Faults:
    """An expected call was not made."""
    return [f"it did not call {call.tool}" for call in trial.missing] if trial.case.calls else None


def nothing_called(trial: Trial) -> Faults:
    """A tool was called, and `calls` is empty."""
    if trial.case.calls != []:
        return None
    return [f"it called {step.tool}, and no tool was needed" for step in _unasked(trial)]


def confusable_tools(trial: Trial) -> Faults:
    """A tool was called that is confusable with an expected one."""
    if not (lookalikes := _lookalikes(trial)):
        return None
    confused = [step.tool for step in _unasked(trial) if step.tool in lookalikes]
    return [f"it called {tool}, where {lookalikes[tool]} was meant" for tool in confused]


def irrelevant_tools(trial: Trial) -> Faults:
    """Any other tool was called, outside `may_call`."""
    if not trial.case.calls:
        return None
    excused = {*_lookalikes(trial), *(call.tool for call in trial.case.calls)}
    return [
        f"it called {step.tool}, which the task does not need"
        for step in _unasked(trial)
        if step.tool not in excused
    ]


def extra_writes(trial: Trial) -> Faults:
    """An expected write ran more often than expected."""
    written = {step.tool for _, step in trial.pairs if step.is_write}
    if not written:
        return None
    extra = [step for step in _unasked(trial) if step.tool in written]
    return [
        f"{step.tool} ran more often than expected"
        for step in extra
        if step.status in ("succeeded", "unknown")
    ]


def order(trial: Trial) -> Faults:
    """The case is `ordered`, and the calls were not."""
    if not trial.case.ordered or len(trial.pairs) < 2:
        return None
    wanted = [step for _, step in trial.pairs]
    made = sorted(wanted, key=trial.run.steps.index)
    return [] if made == wanted else [f"the order was {', '.join(step.tool for step in made)}"]


def existing_tools(trial: Trial) -> Faults:
    """The model named a tool that it was not offered."""
    invented = [step.tool for step in trial.run.steps if step.code == "unknown_tool"]
    return [f"it was not offered a tool named {tool}" for tool in invented] if trial.run.steps else None


def _unasked(trial: Trial) -> list[Step]:
    return [step for step in trial.extra if not matches(step.tool, trial.case.may_call)]


def _lookalikes(trial: Trial) -> dict[str, str]:
    """Each tool that is not expected, and the expected one that it is easily taken for."""
    expected = [call.tool for call in trial.case.calls or ()]
    return {
        other: tool
        for tool in expected
        for group in trial.confusable
        for other in group
        if tool in group and other not in expected
    }
