"""What only this machine can tell the gateway: where links lead, and what globs match.

Nothing here decides. Each path that it adds can only give a rule one more reason to hold the call.
"""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from secondkey_hook import searches

MOST_PATHS, MOST_FOLDERS = 500, 16
LONGEST_LINE, LONGEST_GLOB = 50_000, 1000  # the gateway holds a longer line
ANYWHERE = "/"  # stands for more paths than can be listed

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_TOKEN = re.compile(rf"""#[^\n]*|(\d?[<>]+&?|&>+|[;&|()`\n])|((?:[^\s'"\\;&|<>()`]|{_QUOTED})+)""", re.DOTALL)


class Word(NamedTuple):
    text: str
    pattern: str  # if it is a glob
    is_redirected: bool  # it follows `<` or `>`, and is no argument


def resolve(path: str, folder: str) -> str:
    return os.path.realpath(_joined(path, folder))


def named_and_real(path: str, folder: str) -> list[str]:
    """Both count: a link named `.env` is a secret, and so is a link to one."""
    full = Path(_joined(path, folder))
    named = os.path.normpath(full.parent.resolve() / full.name)
    # An agent may drop `..` by its text, where the system would first follow a link.
    return list(dict.fromkeys([os.path.realpath(full), named, os.path.realpath(os.path.normpath(full))]))


def bounded(paths: Iterable[str]) -> list[str]:
    found = list(dict.fromkeys(paths))
    return found if len(found) <= MOST_PATHS else [*found[: MOST_PATHS - 1], ANYWHERE]


def behind(line: str, cwd: str) -> list[str]:
    """The files that a shell line may reach without naming them. The gateway reads the line itself."""
    commands = list(_commands(line, depth=0)) if len(line) <= LONGEST_LINE else []
    words = [word for command in commands for word in command]
    folders, found = [cwd], []
    for before, word in pairwise(word for word in words if word.text != "--" and not word.is_redirected):
        if before.text in ("cd", "pushd", "-C"):
            entered = (new for each in folders for new in _reached(word.text, each))
            folders = list(dict.fromkeys([*folders, *filter(os.path.isdir, entered)]))
            if len(folders) > MOST_FOLDERS:
                return [ANYWHERE]
    for folder in folders:
        for word in dict.fromkeys(words):
            if word.pattern:
                matches = (each for each in _expanded(word, folder) if os.path.lexists(_joined(each, folder)))
                found += sorted(path for each in matches for path in named_and_real(each, folder))
            else:
                plain = os.path.normpath(_joined(word.text, folder))
                found += [real for real in _reached(word.text, folder) if real != plain]
        for command in commands:
            found += _secrets_behind(command, folder)
    return bounded(found)


def names_secret(arguments: dict[str, Any]) -> bool:
    """Whether a call's result may hold what is in a file of secrets."""
    words = [word.text for each in _commands(arguments.get("command", ""), depth=0) for word in each]
    return any(searches.is_secret(path) for path in (*arguments.get("paths", ()), *words))


def _secrets_behind(command: list[Word], folder: str) -> Iterator[str]:
    if programs := {word.text for word in command} & {"git", *searches.PROGRAMS}:
        given = [text for word in command if not word.is_redirected for text in _expanded(word, folder)]
        if programs != {"git"}:
            yield from searches.secrets_read_by(given, folder)
        if "git" in programs:
            yield from searches.secrets_shown_by_git(given, folder)


def _reached(path: str, folder: str) -> list[str]:
    """`cd` drops `..` by its text, where the system would first follow a link."""
    return [
        resolve(path, folder),
        *([resolve(os.path.normpath(_joined(path, folder)), folder)] * (".." in path)),
    ]


def _expanded(word: Word, folder: str) -> list[str]:
    if len(word.pattern) > LONGEST_GLOB:
        return [ANYWHERE]
    matches = glob.iglob(word.pattern, root_dir=folder) if word.pattern else ()  # noqa: PTH207
    return sorted(islice(matches, MOST_PATHS + 1)) or [word.text]


def _commands(line: str, depth: int) -> Iterator[list[Word]]:
    """What is in quotes may be a line too, as for `bash -c`."""
    may_nest = depth < 8 and re.search(r"(^|\W)(\w*sh\s+-|eval\s)|\$\(|`", re.sub(r"['\"\\]", "", line))
    command: list[Word] = []
    is_redirected = False
    for operator, word in _TOKEN.findall(line.replace("\0", "")):
        if word and word != "\\\n":
            parts = re.split(f"({_QUOTED})", word, flags=re.DOTALL)
            parts[1::2] = map(_unquoted, parts[1::2])
            text, is_glob = "".join(parts), re.search("[*?]", "".join(parts[::2]))
            parts[1::2] = map(glob.escape, parts[1::2])
            command.append(Word(text, "".join(parts) if is_glob else "", is_redirected))
            is_redirected = False
            if may_nest and text != word:
                yield from _commands(text, depth + 1)
        elif operator and not (is_redirected := bool({"<", ">"} & set(operator))):
            yield command
            command = []
    yield command


def _unquoted(part: str) -> str:
    if part[0] == '"':
        return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", part[1:-1])
    return part[1:-1] if part[0] == "'" else part[1:].strip("\n")


def _joined(path: str, folder: str) -> str:
    return os.path.join(folder, os.path.expanduser(path))  # noqa: PTH111, PTH118 - pathlib raises for ~nobody
