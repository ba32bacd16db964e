"""All that a line runs, including what its commands run in turn."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from dispatch.values.shell.options import Options
from dispatch.values.shell.syntax import ASSIGNS, Script, Unknowable, Word, parse

LONGEST_LINE, MOST_COMMANDS, MOST_WRAPPERS = 50_000, 200, 8

SHELLS = {"sh", "bash", "zsh", "dash", "ksh"}
# Programs that run their operands as a command. An option that is not listed might change which.
WRAPPERS = {
    "env": Options("iu:", "ignore-environment unset="),
    "xargs": Options("0rtn:P:I:L:d:", "null no-run-if-empty verbose max-args= max-procs= delimiter="),
    "timeout": Options("k:s:v", "kill-after= signal= foreground preserve-status"),
    "sudo": Options("EHnu:g:", "user= group= non-interactive"),
    "doas": Options("nu:"),
    "nice": Options("#n:", "adjustment="),
    "stdbuf": Options("i:o:e:"),
    "time": Options("p"),
    "command": Options("pvV"),
    "setsid": Options("fw"),
    **dict.fromkeys(("exec", "builtin", "nohup", "busybox"), Options()),
}
FROM_INPUT = Word("$@", is_computed=True)
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")


def read(line: str) -> Script:
    """A wrapper is listed with its own options, and then what it runs. The answer must not be changed."""
    if len(line) > LONGEST_LINE or (script := _read(line)) is None:
        raise Unknowable
    return script


@lru_cache(maxsize=64)  # each rule asks about the same line
def _read(line: str) -> Script | None:
    whole = Script()
    try:
        _add_line(whole, line, 0)
    except Unknowable:
        return None
    return whole


def _add_line(whole: Script, line: str, depth: int) -> None:
    script = parse(line)
    whole.redirections += script.redirections
    whole.loops |= script.loops
    for words in script.commands:
        _add(whole, words, depth)


def _add(whole: Script, words: list[Word], depth: int) -> None:
    is_too_much = depth > MOST_WRAPPERS or len(whole.commands) + len(whole.redirections) >= MOST_COMMANDS
    if is_too_much or words[0].is_computed or words[0].is_glob:
        raise Unknowable
    name = posixpath.basename(words[0].text)
    if name in SHELLS or name == "eval":
        own, line = _split_shell(words) if name in SHELLS else (words[:1], words[1:])
        if any(word.is_computed or word.is_glob for word in line):
            raise Unknowable
        whole.commands.append(own)
        _add_line(whole, " ".join(word.text for word in line), depth + 1)
        return
    own, inner = _split_wrapper(name, words) if name in WRAPPERS else (words, [])
    whole.commands.append(own)
    for command in _run_by_find(words) if name == "find" else filter(None, [inner]):
        _add(whole, command, depth + 1)


def _split_shell(words: list[Word]) -> tuple[list[Word], list[Word]]:
    found = Options("celuxo:", "login noprofile norc").read(_texts(words[1:]), in_front=True)
    if found is None or not found.operands or re.match(r"[-+]|/dev/|/proc/", found.operands[0]):
        raise Unknowable  # it may read its commands from a pipe
    at = len(words) - len(found.operands)
    if any(word.is_computed or word.is_glob for word in words[: at + 1]):
        raise Unknowable
    return (words[:at] + words[at + 1 :], [words[at]]) if found.values("c") else (words, [])


def _split_wrapper(name: str, words: list[Word]) -> tuple[list[Word], list[Word]]:
    found = WRAPPERS[name].read(_texts(words[1:]), in_front=True)
    if found is None:
        raise Unknowable
    if name == "command" and found.values("v", "V"):
        return words, []
    at = len(words) - len(found.operands) + (name == "timeout")
    if any(word.is_computed or word.is_glob for word in words[:at]):
        raise Unknowable
    while name in ("env", "sudo", "time") and at < len(words) and "=" in words[at].text:
        at += 1
    own, inner = words[:at], words[at:]
    if inner and not re.fullmatch(r"[\w./][\w./+-]*", inner[0].text):
        raise Unknowable
    if name == "env" and not inner and words[0] is not ASSIGNS:
        inner = [Word("printenv")]
    if name == "xargs" and inner:
        marks = found.values("I")
        inner = _filled(inner, marks) if marks else [*inner, FROM_INPUT]
    return own, inner


def _run_by_find(words: list[Word]) -> Iterator[list[Word]]:
    texts = _texts(words)
    starts = [at + 1 for at, text in enumerate(texts) if text in _FIND_ACTIONS]
    if len(starts) > MOST_WRAPPERS:
        raise Unknowable
    for start in starts:
        ends = (
            at for at in range(start, len(texts)) if texts[at] == ";" or texts[at - 1 : at + 1] == ["{}", "+"]
        )
        if command := words[start : next(ends, None)]:
            yield _filled(command, ["{}"])


def _filled(words: list[Word], marks: list[str]) -> list[Word]:
    return [
        Word(each.text, is_computed=True) if any(mark in each.text for mark in marks) else each
        for each in words
    ]


def _texts(words: list[Word]) -> list[str]:
    return [word.text for word in words]
