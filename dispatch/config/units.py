"""Sizes and durations as people write them."""

import re
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

BYTES_PER_TOKEN = 4
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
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
    return _scaled(value, _SECONDS, "30s, 15m, 4h or 7d")


def size(value: object) -> int:
    return int(_scaled(value, _BYTES, "64KB, 128MB or 8000 tokens"))


def _visible(text: str) -> str:
    """A role with a stray space would look right and never match."""
    if not text or text != text.strip() or not text.isprintable():
        raise ValueError(f"{text!a} is empty, or has an invisible character or a space at one end")
    return text


Name = Annotated[str, AfterValidator(_visible)]
Seconds = Annotated[float, BeforeValidator(seconds), Field(gt=0, le=3650 * 86400)]
Bytes = Annotated[int, BeforeValidator(size), Field(gt=0)]
