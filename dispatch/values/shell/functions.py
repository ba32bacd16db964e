"""What rules can ask about a shell line. docs/reference/coding-agents.md describes each."""

import posixpath
import re
from typing import Any

from dispatch.values.shell.harmless import files_read
from dispatch.values.shell.lines import read
from dispatch.values.shell.syntax import Script, Unknowable

# With these, a rule that loops over every path stays within CEL's limit of steps.
MOST_PATHS, MOST_FOLDERS = 500, 16


def commands(line: str) -> list[list[str]]:
    return [[word.text for word in words] for words in read(line).commands]


def redirections(line: str) -> list[dict[str, Any]]:
    return [
        {
            "operator": each.operator,
            "target": each.target.text,
            "writes": each.opens_file and ">" in each.operator,
        }
        for each in read(line).redirections
    ]


def is_parsable(line: str) -> bool:
    """Whether the other functions have an answer. CEL cannot catch their error."""
    try:
        _paths(line, "/")
    except Unknowable:
        return False
    return True


def is_literal(line: str) -> bool:
    """Whether every word is known before the line runs, but for what a plain glob matches."""
    if not is_parsable(line):
        return False
    script = read(line)
    # What `echo` is given can only be printed, unless it is a variable, which may hold a secret.
    words = [
        word
        for words in script.commands
        for word in words
        if words[0].text != "echo" or re.search(r"\$(?![(?])", word.text)
    ]
    words += [each.target for each in script.redirections]
    return not script.loops and not any(word.is_computed for word in words)


def is_harmless(words: list[str]) -> bool:
    return files_read(words) is not None


def paths_in(arguments: dict[str, Any]) -> list[str]:
    """Those that a hook has found, and those that its command names, if that can be known."""
    line = arguments.get("command")
    named = _paths(line, arguments["cwd"]) if line is not None and is_parsable(line) else []
    return [*arguments["paths"], *named]


def _paths(line: str, folder: str) -> list[str]:
    """Each name is tried in every folder that the line enters, since a `cd` may or may not have happened."""
    script = read(line)
    names, entered = _names(script), _entered(script)
    if 2 ** len(entered) > MOST_FOLDERS or len(names) * 2 ** len(entered) > MOST_PATHS:
        raise Unknowable
    folders = {folder}
    for name in entered:
        folders |= {_joined(each, name) for each in folders}
    return sorted({_joined(each, name) for each in folders for name in names})


def _names(script: Script) -> set[str]:
    names = {".", *(each.target.text for each in script.redirections if each.opens_file)}
    for command in script.commands:
        words = [word.text for word in command]
        files = files_read(words)
        if files is None:  # any word of an unknown program may be a file
            files = [word.rpartition("=")[2] for word in words[1:] if "=" in word or not word.startswith("-")]
            files = [name for name in files if "\n" not in name]
        names.update(files)
    return names


def _entered(script: Script) -> list[str]:
    entered = []
    for name, *rest in ([word.text for word in command] for command in script.commands):
        if name in ("cd", "pushd"):
            entered.append(rest[-1] if rest else "~")
        elif name == "git":
            entered += [rest[at + 1] for at, word in enumerate(rest[:-1]) if word == "-C"]
    return entered


def _joined(folder: str, name: str) -> str:
    """A home folder is not known here, and becomes /~, which is in no workspace."""
    return posixpath.normpath(posixpath.join("/" if name.startswith("~") else folder, name))
