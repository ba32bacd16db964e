"""Sizes, durations and dates as people write them."""

import re
from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

BYTES_PER_TOKEN = 4
DAY = 86400
LEAST_RETENTION = DAY
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY, "mo": 30 * DAY, "y": 365 * DAY}
_BYTES = {"b": 1, "kb": 1024, "mb": 1024**2, "gb": 1024**3, "tokens": BYTES_PER_TOKEN}


class Section(BaseModel):
    """A part of the configuration: immutable, and with no unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def _scaled(value: object, units: dict[str, float] | dict[str, int], example: str) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    match = re.fullmatch(r"\s*([0-9]+(?:\.[0-9]+)?)\s*([a-z]+)\s*", str(value).lower())
    if not match or match[2] not in units:
        raise ValueError(f"write it like {example}")
    return float(match[1]) * units[match[2]]


def seconds(value: object) -> float:
    if match := re.fullmatch(r"\s*([0-9.]+)\s*M\s*", str(value)):
        raise ValueError(f"M is ambiguous; write {match[1]}m for minutes or {match[1]}mo for months")
    return _scaled(value, _SECONDS, "30s, 15m, 4h or 7d")


def size(value: object) -> int:
    return int(_scaled(value, _BYTES, "64KB, 128MB or 8000 tokens"))


def moment(value: object) -> datetime:
    """A date is its first instant. With no offset it is in UTC, so every machine reads it alike."""
    try:
        read = datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError("write it like 2027-02-01, or 2027-02-01T09:00+01:00") from None
    if not 1970 < read.year < 9999:
        raise ValueError(f"the year {read.year} is out of range")
    return read.astimezone(UTC) if read.tzinfo else read.replace(tzinfo=UTC)


def as_sent(value: object) -> object:
    """YAML reads `true` and `1` as other things than the text that a request carries."""
    return str(value).lower() if isinstance(value, int) else value


def _visible(text: str) -> str:
    """A role with a stray space would look right and never match."""
    if not text or text != text.strip() or not text.isprintable():
        raise ValueError(f"{text!a} is empty, or has an invisible character or a space at one end")
    return text


Currency = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]{3}$", to_upper=True)]
Name = Annotated[str, AfterValidator(_visible)]
Moment = Annotated[datetime, BeforeValidator(moment)]
Seconds = Annotated[float, BeforeValidator(seconds), Field(gt=0, le=3650 * DAY)]
Bytes = Annotated[int, BeforeValidator(size), Field(gt=0)]
