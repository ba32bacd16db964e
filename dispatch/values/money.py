"""Amounts of money, which are always whole numbers of a currency's minor unit."""

import re
from decimal import Decimal
from typing import NamedTuple

SYMBOLS = {"USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
# ISO 4217 currencies whose minor unit is not a hundredth.
DECIMALS = {
    **dict.fromkeys(
        re.findall(r"\w+", "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF"), 0
    ),
    **dict.fromkeys(("BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"), 3),
    **dict.fromkeys(("CLF", "UYW"), 4),
}


class Money(NamedTuple):
    minor_units: int
    currency: str  # in capitals

    @classmethod
    def parse(cls, typed: str, currency: str) -> "Money":
        """As a person types it: 1,250.5 or $1250.50. What could be read two ways is refused."""
        decimals = DECIMALS.get(currency, 2)
        marks = "|".join(map(re.escape, [currency, SYMBOLS.get(currency, currency)]))
        bare = re.sub(rf"{marks}|\s", "", typed, flags=re.IGNORECASE)
        fraction = rf"(\.[0-9]{{1,{decimals}}})?" if decimals else ""
        if not re.fullmatch(rf"-?([0-9]{{1,18}}|[1-9][0-9]{{0,2}}(,[0-9]{{3}}){{1,5}}){fraction}", bare):
            raise ValueError(f"Write an amount of {currency}, such as {cls(125_050, currency).plain}.")
        return cls(int(Decimal(bare.replace(",", "")).scaleb(decimals)), currency)

    @property
    def plain(self) -> str:
        return f"{self._major:f}"

    @property
    def _major(self) -> Decimal:
        return Decimal(f"{self.minor_units}e-{DECIMALS.get(self.currency, 2)}")

    def __str__(self) -> str:
        sign, number = "-" if self.minor_units < 0 else "", f"{self._major.copy_abs():,f}"
        symbol = SYMBOLS.get(self.currency)
        return f"{sign}{symbol}{number}" if symbol else f"{sign}{number} {self.currency}"


def is_currency(code: object) -> bool:
    return isinstance(code, str) and bool(re.fullmatch(r"[A-Za-z]{3}", code))
