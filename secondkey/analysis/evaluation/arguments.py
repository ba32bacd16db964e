"""Did it fill them in rightly?"""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from dispatch.values.paths import Path, leaves, spell
from dispatch.values.redaction import has_marker
from dispatch.values.tables import FIELD
from secondkey.analysis.evaluation.trial import ABSENT, Faults, Field, Trial, fields

RATIOS = {
    100: "as between a currency and its cents",
    1000: "as between a unit and its thousandths",
    1024: "as between bytes and kilobytes",
    60: "as between hours, minutes and seconds",
    3600: "as between hours and seconds",
    24: "as between days and hours",
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_NAMES_AN_ID = re.compile(r"(?:^|[_-])(?i:ids?)$|[a-z]I[dD]s?$")
_LOOKS_LIKE_AN_ID = re.compile(
    r"#?(?=\D*\d)(?=[\d_-]*[A-Za-z])[\w-]{5,64}|#?\d{5,}|[\w.+-]+@[\w.-]+", re.ASCII
)
_QUANTITY = re.compile(r"\d+[A-Za-z]{1,5}|\d{4}-(?:Q\d|W\d\d|\d\d-\d\dT\w+)", re.ASCII)


def valid(trial: Trial) -> Faults:
    """The gateway refused a call's JSON or its arguments."""
    refused = [step for step in trial.run.steps if step.code in ("invalid_json", "invalid_arguments")]
    return [f"{step.tool}: {step.result}" for step in refused] if trial.run.steps else None


def field_values(trial: Trial) -> Faults:
    """A field differs from the expected value."""
    return _compare(
        trial,
        lambda _: True,
        lambda each: f"is {_shown(each.given, trial)}, not {_shown(each.expected, trial)}",
    )


def units(trial: Trial) -> Faults:
    """A wrong number is off by 24, 60, 100, 1,000, 1,024 or 3,600 times."""
    return _compare(trial, _is_number, _wrong_unit)


def dates(trial: Trial) -> Faults:
    """A wrong date is explained: day and month swapped, year, time zone, form, or days off."""
    return _compare(trial, lambda value: _moment(value) is not None, _wrong_date)


def identifiers(trial: Trial) -> Faults:
    """An id or email address is not in the task, the principal, the tool's definition or an earlier turn's
    results."""
    run, faults, seen = trial.run, [], False
    # Without the task, an identifier that the user gave would look invented.
    for step in run.steps if run.task else ():
        known = "\n".join(
            [run.task, run.principal, step.definition, *(each.result for each in trial.before(step))]
        )
        for path, value in leaves(step.args):
            if _is_identifier(path, value):
                seen = True
                if not _appears(str(value), known):
                    faults.append(
                        f"{step.tool}: {spell(path)} is {_shown(value, trial)}, which appears nowhere earlier"
                    )
    return faults if seen else None


def _compare(trial: Trial, applies: Callable[[Any], bool], explain: Callable[[Field], str]) -> Faults:
    compared = [
        (step.tool, each)
        for call, step in trial.pairs
        for each in fields(call.args, step.args)
        if applies(each.expected)
    ]
    explained = [(tool, each.path, explain(each)) for tool, each in compared if not each.is_right]
    return (
        [f"{tool}: {spell(path)} {words}" for tool, path, words in explained if words] if compared else None
    )


def _shown(value: Any, trial: Trial) -> str:
    if any(str(leaf) in trial.run.hidden for _, leaf in leaves(value)):
        return FIELD
    return "absent" if value is ABSENT else json.dumps(value, ensure_ascii=False)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _wrong_unit(field: Field) -> str:
    if _is_number(field.given) and field.given and field.expected:
        for ratio, example in RATIOS.items():
            for size, factor in (("large", ratio), ("small", 1 / ratio)):
                if math.isclose(field.given, field.expected * factor):
                    return f"is {ratio} times too {size}, {example}"
    return ""


def _moment(value: Any) -> datetime | None:
    if isinstance(value, str) and _ISO_DATE.match(value):
        with suppress(ValueError):
            return datetime.fromisoformat(value)
    return None


def _wrong_date(field: Field) -> str:
    wanted, given = _moment(field.expected), _moment(field.given)
    if wanted is None or field.given is ABSENT:
        return ""
    if given is None:
        return "is not a date in ISO 8601 form"
    if given == wanted:
        return "is the right moment, written another way"
    if given.replace(tzinfo=None) == wanted.replace(tzinfo=None):
        return "has the right clock time in another time zone"
    return _wrong_day(wanted.date(), given.date())


def _wrong_day(wanted: date, given: date) -> str:
    if given == wanted:
        return "has the right day and another time"
    if (given.year, given.day, given.month) == (wanted.year, wanted.month, wanted.day):
        return "has its day and month swapped"
    if (given.month, given.day) == (wanted.month, wanted.day):
        return "has the wrong year"
    days = (given - wanted).days
    return f"is {abs(days)} day{'s' * (abs(days) > 1)} too {'late' if days > 0 else 'early'}"


def _is_identifier(path: Path, value: Any) -> bool:
    name = next((step for step in reversed(path) if isinstance(step, str)), "")
    if type(value) not in (str, int) or value == "" or has_marker(value):
        return False
    if _NAMES_AN_ID.search(name):
        return True
    return (
        isinstance(value, str) and bool(_LOOKS_LIKE_AN_ID.fullmatch(value)) and not _QUANTITY.fullmatch(value)
    )


def _appears(identifier: str, text: str) -> bool:
    """As a whole word, so that ORDER-1 is not found in ORDER-12."""
    whole = rf"(?:(?<![A-Za-z0-9])|(?<=\\[nt])){re.escape(identifier.lstrip('#'))}(?![A-Za-z0-9])"
    return re.search(whole, text, re.IGNORECASE) is not None
