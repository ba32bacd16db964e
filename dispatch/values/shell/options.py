"""Telling a program's options from its operands, as getopt does."""

from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Arguments:
    options: list[tuple[str, str]] = field(default_factory=list)  # each name, with its value if it has one
    operands: list[str] = field(default_factory=list)

    def values(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]


@dataclass(frozen=True)
class Options:
    """The options that are known. One that takes the next word has `:` after it if short, and `=` if long."""

    short: str = ""  # with `#` if a number is one, as in `head -5`
    long: str = ""

    def read(self, words: Sequence[str], *, in_front: bool = False) -> Arguments | None:
        """None if it has any other. With `in_front`, the first operand ends the options."""
        found, rest, long = Arguments(), iter(words), self.long.split()
        for word in rest:
            if word == "--":
                found.operands += rest
            elif word == "-" or not word.startswith("-"):
                found.operands += [word, *(rest if in_front else ())]
            elif word.startswith("--"):
                name, has_value, value = word[2:].partition("=")
                if name not in long and f"{name}=" not in long:
                    return None
                found.options.append((name, value if has_value or name in long else next(rest, "")))
            elif not ("#" in self.short and word[1:].isdecimal()):
                for place, letter in enumerate(word[1:], start=2):
                    if not letter.isalnum() or letter not in self.short:
                        return None
                    if f"{letter}:" in self.short:
                        found.options.append((letter, word[place:] or next(rest, "")))
                        break
                    found.options.append((letter, ""))
        return found
