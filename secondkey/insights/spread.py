import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Spread:
    """In milliseconds, by nearest rank: each figure is one that was measured."""

    count: int
    p50: float
    p95: float

    @classmethod
    def of(cls, values: list[float]) -> "Spread | None":
        ranked = sorted(values)
        p50, p95 = (math.ceil(len(ranked) * percent / 100) - 1 for percent in (50, 95))
        return cls(len(ranked), ranked[p50], ranked[p95]) if ranked else None
