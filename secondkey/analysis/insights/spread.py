"""Percentiles of any number of times. The database counts them in bands, so few rows are read."""

import math
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

from django.db.models import Expression, F, Func, Value
from django.db.models.functions import Greatest, Ln, Round


@dataclass(frozen=True)
class Spread:
    """In milliseconds, by nearest rank: each figure was measured, and is at most 1% above the exact one."""

    count: int
    p50: float
    p95: float

    @classmethod
    def of(cls, counts: Counter[float]) -> "Spread | None":
        """`counts` has the number of times in each band, by the longest of them."""
        if not (ranked := sorted(counts)):
            return None
        ranks = list(accumulate(counts[each] for each in ranked))
        p50, p95 = (bisect_left(ranks, math.ceil(ranks[-1] * percent / 100)) for percent in (50, 95))
        return cls(ranks[-1], ranked[p50], ranked[p95])


def band_of(milliseconds: Expression | F) -> Func:
    return Round(Ln(Greatest(milliseconds, Value(0.001))) * 101)
