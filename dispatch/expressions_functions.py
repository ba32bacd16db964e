"""The functions that Secondkey adds to CEL."""

import ntpath
import posixpath
import re
from pathlib import PurePosixPath, PureWindowsPath

SYMBOLS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
# ISO 4217 currencies whose minor unit is not a hundredth.
DECIMALS = {
    **dict.fromkeys(
        re.findall(r"\w+", "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF"), 0
    ),
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
    **dict.fromkeys(("CLF", "UYW"), 4),
}

BAD_CURRENCY = "money() needs a three-letter currency code"
UNCOMPARABLE_PATHS = "path_within() cannot tell where that path leads"


def money(minor_units: int, currency: str) -> str:
    """42000 and USD give $420.00."""
    if not re.fullmatch(r"[A-Za-z]{3}", currency):
        raise ValueError(BAD_CURRENCY)
    code = currency.upper()
    decimals = DECIMALS.get(code, 2)
    whole, fraction = divmod(abs(minor_units), 10**decimals)
    number = f"{whole:,}.{fraction:0{decimals}}" if decimals else f"{whole:,}"
    sign = "-" if minor_units < 0 else ""
    return f"{sign}{SYMBOLS[code]}{number}" if code in SYMBOLS else f"{sign}{number} {code}"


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
