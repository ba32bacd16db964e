"""What is wrong with a file, and where."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from secondkey_common.errors import Refusal

Place = tuple[str | int, ...]


@dataclass(frozen=True)
class Problem:
    place: Place
    message: str
    is_warning: bool = False


class BadFile(Refusal):
    """A file cannot be used. Each of `problems` names the file, the line and the cause."""

    def __init__(self, *problems: str) -> None:
        heading = [f"{len(problems)} problems:"] if len(problems) > 1 else []
        super().__init__("\n".join([*heading, *problems]))
        self.problems = problems


def warning(place: Place, message: str) -> Problem:
    return Problem(place, message, is_warning=True)


def spelled(place: Place) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place).removeprefix(".")


def nearest(name: str, names: Iterable[str]) -> str | None:
    by_folded = {each.casefold(): each for each in names}
    found = get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[found[0]] if found else None


def is_near_miss(one: str, other: str) -> bool:
    """Whether they differ only in case, or by one character that is added, changed or swapped."""
    if one == other:
        return False
    short, long = sorted((one.casefold(), other.casefold()), key=len)
    if short == long or len(long) < 4:  # any two short words are alike
        return short == long
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    swapped = long[at : at + 2][::-1] + long[at + 2 :]
    return short[at:] in (long[at + 1 :], swapped) or (
        len(short) == len(long) and short[at + 1 :] == long[at + 1 :]
    )


def suggestion(name: str, names: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    near = nearest(name, names)
    return f"; did you mean {near}?" if near else ""


def some(names: Iterable[str], most: int = 4) -> str:
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
