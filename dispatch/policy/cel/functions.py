"""The functions that Secondkey adds to CEL."""

import ntpath
import posixpath
import re
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from dispatch.values.money import Money, is_currency

BAD_CURRENCY = "money() needs a three-letter currency code"
UNCOMPARABLE_PATHS = "path_within() cannot tell where that path leads"


def money(minor_units: int, currency: str) -> str:
    """42000 and USD give $420.00."""
    if not is_currency(currency):
        raise ValueError(BAD_CURRENCY)
    return str(Money(minor_units, currency.upper()))


def path_within(path: str, root: str) -> bool:
    """Whether `path` is `root` or lies under it, judged by its text: links are not followed.

    A doubtful path is an error and not false, because false would slip past a deny rule.
    """
    if re.match(r"[A-Za-z]:[\\/]", root):
        windows = PureWindowsPath(ntpath.normpath(path))
        if not windows.is_absolute():
            raise ValueError(UNCOMPARABLE_PATHS)
        return windows.is_relative_to(ntpath.normpath(root))
    if not root or path.startswith("/") != root.startswith("/") or path.startswith("~") or "\\" in path:
        raise ValueError(UNCOMPARABLE_PATHS)
    inner, outer = (PurePosixPath(posixpath.normpath(re.sub("^/+", "/", each))) for each in (path, root))
    return inner.is_relative_to(outer) and ".." not in inner.relative_to(outer).parts


def merge(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """The second's values win, and maps inside both are merged too."""
    both = (key for key in second if isinstance(first.get(key), dict) and isinstance(second[key], dict))
    return first | second | {key: merge(first[key], second[key]) for key in both}
