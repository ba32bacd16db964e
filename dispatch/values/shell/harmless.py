"""The commands that are known to destroy nothing, send nothing and start no other program.

Only what is listed passes, down to each option: `sort -o`, `rg --pre` and `git diff --output` are absent.
So are options that name a further file to read, or that follow links.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dispatch.values.shell.lines import SHELLS
from dispatch.values.shell.options import Arguments, Options

Files = list[str] | None  # those that a command names. None: it is not known to be harmless


def _all(found: Arguments) -> Files:
    return found.operands


def _text(found: Arguments) -> Files:
    return []


def _none(found: Arguments) -> Files:
    return None if found.operands else []


def _matching(pattern: str, files: Callable[[Arguments], Files] = _text) -> Callable[[Arguments], Files]:
    return lambda found: files(found) if re.fullmatch(pattern, " ".join(found.operands)) else None


def _after(pattern: str) -> Callable[[Arguments], Files]:
    """For a program whose first operand is a script."""
    return lambda found: found.operands[1:] if re.fullmatch(pattern, "".join(found.operands[:1])) else None


def _searched(found: Arguments) -> Files:
    has_no_pattern = found.values("e", "regexp", "files")
    return [*found.operands[0 if has_no_pattern else 1 :], *found.values("include")]


def _searched_by_rg(found: Arguments) -> Files:
    """A glob brings back the hidden and ignored files that it matches, so it must name a type of file."""
    globs = [glob for glob in found.values("g", "glob") if not glob.startswith("!")]
    if found.values("files"):
        return found.operands
    if found.values("hidden"):
        return None
    endings = [re.search(r"\.(?:(\w+)|\{([\w,]+)\})\Z", glob) for glob in globs]
    named = [f"*.{each}" for ending in endings if ending for each in (ending[1] or ending[2]).split(",")]
    return [*(_searched(found) or ()), *named] if all(endings) else None


def _listed(found: Arguments) -> Files:
    """With a name and no `--list`, `git branch` and `git tag` make one."""
    return [] if not found.operands or found.values("l", "list") else None


def _one_input(found: Arguments) -> Files:
    """A second operand of `uniq` is a file to write, and a glob may give one."""
    has_glob = re.search("[*?]", "".join([*found.operands, *(value for _, value in found.options)]))
    is_last = len(found.operands) <= 1 and not (found.operands and found.options)
    return found.operands if is_last and not has_glob else None


@dataclass(frozen=True)
class Program:
    short: str = ""
    long: str = ""
    files: Callable[[Arguments], Files] = _all

    def __call__(self, words: Sequence[str]) -> Files:
        found = Options(self.short, self.long).read(words)
        if found is None or (files := self.files(found)) is None:
            return None
        # On macOS the first operand ends the options, so what looks like a later one's value is a file.
        late = words[words.index(files[0]) :] if files and self.files is _all else ()
        return [*files, *(value for _, value in found.options if value in late)]


_SEARCH = """ignore-case line-number count files-with-matches files-without-match fixed-strings word-regexp
    invert-match only-matching quiet with-filename no-filename regexp= max-count= context= after-context=
    before-context= color"""
_CHANGES = """stat shortstat numstat summary name-only name-status patch no-patch color no-color word-diff
    unified cached staged check quiet exit-code diff-filter= find-renames ignore-all-space no-ext-diff
    no-renames merge-base relative"""
_HISTORY = f"""{_CHANGES} oneline graph decorate no-decorate all branches tags remotes pretty format
    abbrev-commit date= since= until= after= before= author= grep= max-count= skip= reverse follow merges
    no-merges first-parent left-right count"""
_LOG = Program("#psuwin:S:G:", _HISTORY)
_GIT = {
    "status": Program("sbuvzno", "short branch porcelain untracked-files ignored"),
    "diff": Program("pwbMRU0123456789", _CHANGES),
    **dict.fromkeys(("log", "show", "rev-list"), _LOG),
    "shortlog": Program("sne", "all no-merges since="),
    "blame": Program("wselL:", "porcelain line-porcelain date="),
    "grep": Program("nilcwvEFPhIe:A:B:C:", f"{_SEARCH} cached", _searched),
    "ls-files": Program("cdmosz", "cached deleted modified others stage exclude-standard"),
    "ls-tree": Program("rdtl", "name-only"),
    "rev-parse": Program(
        "q", "abbrev-ref short verify show-toplevel show-prefix git-dir is-inside-work-tree"
    ),
    "merge-base": Program("", "is-ancestor"),
    "describe": Program("", "tags always long abbrev"),
    "check-ignore": Program("vq", "", _text),
    "branch": Program(
        "arvl", "all remotes verbose list show-current contains= merged= no-merged= sort=", _listed
    ),
    "tag": Program("l", "list contains= points-at= sort=", _listed),
    "remote": Program("v", "verbose", _matching(r"|get-url \w+")),
}
# These have a subcommand of their own, which must come first.
_GIT_LISTS = {("stash", "list"), ("stash", "show"), ("worktree", "list"), ("reflog", "show")}
_FIND_TESTS = re.compile(
    r"-(i?name|i?path|i?regex|type|m(ax|in)depth|size|[acm](time|min)|newer|perm|user|printf)"
)
_FIND_FLAGS = re.compile(r"[()!]|-(o|or|a|and|not|print0?|prune|empty|ls|depth|xdev|executable|quit)")
# Settings that change only how output looks.
_SETTINGS = re.compile(r"(LC_ALL|LANG|TZ|NO_COLOR|COLUMNS|CI)=[\w.-]*|(GIT_)?PAGER=cat")
_LINES = r"(\d+|\$|/[\w ^$=():#-]+/)"
_VERSIONED = {"git", "python", "python3", "node", "ruby", "gcc", "make", "rg", "jq", "uv", "docker"}


def _git(words: Sequence[str]) -> Files:
    folders: list[str] = []
    at = 0
    while words[at : at + 1] in (["--no-pager"], ["-C"]):
        folders += words[at + 1 : at + 2] if words[at] == "-C" else []
        at += 1 + (words[at] == "-C")
    is_list = tuple(words[at : at + 2]) in _GIT_LISTS
    program, rest = _LOG if is_list else _GIT.get("".join(words[at : at + 1])), words[at + 1 + is_list :]
    # Git may take a value for an option, as in `log -wn --output=x`. So each must pass as one too.
    files = (
        program(rest)
        if program and all(program([word]) is not None for word in rest if word[:1] == "-")
        else None
    )
    is_plain = files is not None and not re.search("[*?]", "".join(folders))
    return [*folders, *(files or ())] if is_plain else None


def _find(words: Sequence[str]) -> Files:
    count = next((at for at, word in enumerate(words) if word[:1] in "-(!"), len(words))
    rest = iter(words[count:])
    for word in rest:
        if _FIND_TESTS.fullmatch(word):
            next(rest, None)
        elif not _FIND_FLAGS.fullmatch(word):
            return None
    return list(words[:count])


def _tree(words: Sequence[str]) -> Files:
    """Each letter takes its value from the next word, so `-Po a b` writes to b."""
    is_bundled = any(re.match(r"-[a-zA-Z]*[LIP]\D", word) for word in words)
    return None if is_bundled else Program("adfFhisCL:I:P:", "dirsfirst gitignore noreport")(words)


def _test(words: Sequence[str]) -> Files:
    return [words[-1]] if re.fullmatch(r"(! )?-[defrswxL]", " ".join(words[:-1])) else None


def _printf(words: Sequence[str]) -> Files:
    """`-v` and `%n` set variables, and in zsh `%d` evaluates its argument."""
    return [] if words and re.fullmatch(r"(?!-)([^%*?]|%%|%-?\d*s)*", words[0]) else None


def _exactly(*forms: str) -> Callable[[Sequence[str]], Files]:
    return lambda words: [] if " ".join(words) in forms else None


PROGRAMS: dict[str, Callable[[Sequence[str]], Files]] = {
    "git": _git,
    "find": _find,
    "test": _test,
    "printf": _printf,
    "echo": lambda _: [],
    "env": lambda words: [] if words and all(map(_SETTINGS.fullmatch, words)) else None,
    "cd": lambda words: list(words) if len(words) == 1 and re.fullmatch(r"[^-+*?][^*?]*", words[0]) else None,
    "ls": Program("1aAcCdFfghilnopRrSstuU", "all almost-all color human-readable group-directories-first"),
    "tree": _tree,
    "cat": Program("AbEensTtv", "number"),
    "head": Program("#qvn:c:", "lines= bytes="),
    "tail": Program("#qvn:c:", "lines= bytes="),
    "nl": Program("b:w:v:"),
    "wc": Program("clmwL", "lines words bytes chars"),
    "sort": Program("bdfghnruVsk:t:", "reverse numeric-sort unique"),
    "uniq": Program("cdiu", "count", _one_input),
    "cut": Program("sb:c:d:f:"),
    "tr": Program("cds", "", _text),
    "column": Program("ts:"),
    "comm": Program("123"),
    "cmp": Program("ls"),
    "diff": Program("abBiqsuwyU:", "brief color unified"),
    "grep": Program(
        "#abcEFHhIiLlnoPqrsvwxe:m:A:B:C:", f"{_SEARCH} recursive include= exclude= exclude-dir=", _searched
    ),
    "rg": Program(
        "cFHIilNnoPqSsUvwxe:g:m:t:T:A:B:C:M:",
        f"{_SEARCH} files hidden glob= type= type-not= smart-case heading no-heading "
        "multiline json sort= max-depth=",
        _searched_by_rg,
    ),
    "sed": Program("nE", "", _after(rf"({_LINES}(,{_LINES})?[pqd];? ?)+|s/[^/\\\[\n*?]*/[^/\\\n*?]*/g?")),
    "jq": Program(
        "cerSsMj", "raw-output compact-output", _after(r"(?s)(?!.*(env|ENV|import|include|module|[*?])).+")
    ),
    "stat": Program("c:"),
    "file": Program("bi", "mime-type"),
    "du": Program("achkmsd:", "max-depth="),
    "df": Program("hk"),
    "realpath": Program(),
    "readlink": Program("f"),
    "mkdir": Program("p"),
    "date": Program("uIR", "", _matching(r"|\+[^*?]*")),
    "sleep": Program(files=_matching(r"[\d.]+")),
    "timeout": Program(files=_matching(r"[\d.]+[sm]?")),
    "command": lambda words: [] if not words or words[0] == "-v" else None,
    "uname": Program("amrs", "", _none),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "tac"), Program()),
    **dict.fromkeys(("basename", "dirname", "which", "type", "seq"), Program(files=_text)),
    **dict.fromkeys(("pwd", "true", "false", "whoami", "id", "hostname", "nproc", "time"), _exactly("")),
    **dict.fromkeys(SHELLS, _exactly("-c", "-lc")),
}


def files_read(words: Sequence[str]) -> Files:
    """A program is known by its bare name only, since `./ls` may be anything."""
    name, *rest = words or [""]
    if name in _VERSIONED and rest == ["--version"]:
        return []
    return PROGRAMS[name](rest) if name in PROGRAMS else None
