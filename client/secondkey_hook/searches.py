"""The likely files of secrets that a search or a diff of a folder would read."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from fnmatch import translate
from pathlib import Path

PROGRAMS = ("grep", "rg", "diff")
WALK_SECONDS, GIT_SECONDS = 1, 1

# As in the rule `secrets`, which decides.
_SECRET = re.compile(
    r"(?i)\.env(rc|\.[^/]*)?$|\.(pem|key|p12|pfx|jks|tfvars|tfstate)$|[/:]id_(rsa|dsa|ecdsa|ed25519)"
    r"|[/:](\.(ssh|aws|gnupg|kube|docker|netrc|npmrc|pypirc|pgpass|git-credentials)|secondkey-hook)(/|$)"
    r"|[/:]\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt))?$"
)
_ONLY_NAMES = {"--stat", "--shortstat", "--numstat", "--name-only", "--name-status"}
# Published packages come with certificates and test keys, which are no secret.
_NOT_WALKED = {".git", "node_modules", "site-packages", "__pycache__"}
# The options of grep and rg that take a value. The gateway holds a line with one that it does not know.
_OPTION = re.compile(
    r"(?s)-[^-egmtABCMT]*([egmtABCMT])(.*)"
    r"|--(regexp|glob|include|exclude(?:-dir)?|type(?:-not)?|max-\w+|(?:\w+-)?context|sort)(?:=(.*))?"
)


def is_secret(path: str) -> bool:
    return bool(_SECRET.search(f"/{path}")) and not path.endswith(
        (".example", ".sample", ".template", ".pub")
    )


def secrets_read_by(words: list[str], folder: str) -> list[str]:
    """`words` has one of the PROGRAMS in it, perhaps after a wrapper."""
    program, *rest = words[next((at for at, word in enumerate(words) if word in PROGRAMS), -1) :] or [""]
    if program == "diff":  # it compares the files of two folders. So does `git diff`, outside a repository
        folders = [path for word in rest if os.path.isdir(path := _real(word, folder))]  # noqa: PTH112
        is_comparing = len(folders) > 1 and ("git" not in words or _git(folder, "rev-parse") is None)
        return [path for each in folders for path in secrets_under(str(each))] if is_comparing else []
    is_recursive = any(re.fullmatch(r"-\w*r.*|--recursive", word, re.DOTALL) for word in rest)
    options, operands = _parted(rest, program)
    if not (program == "rg" or (program == "grep" and is_recursive)) or ("--files", "") in options:
        return []
    names = [name for name, _ in options]
    targets = operands[0 if {"e", "regexp"} & set(names) else 1 :] or ["."]
    globs = [value for name, value in options if name in ("g", "glob", "include")]
    if program == "grep" and ("exclude" in names or not globs):  # after --exclude, --include narrows nothing
        globs = ["*"]
    return [path for target in targets for path in secrets_searched(str(_real(target, folder)), globs)]


def secrets_shown_by_git(words: list[str], folder: str) -> list[str]:
    """`words` has `git` in it. These commands print files as they are now, and not as they were committed."""
    command = next((word for word in words if word in ("diff", "grep", "status")), "")
    rest = words[words.index(command) + 1 :] if command else []
    options = {word for word in rest if word.startswith("-")} - {"--", "--cached", "--staged"}
    if command == "diff":
        operands = [word for word in rest if not word.startswith("-") and word != "HEAD"]
        are_paths = operands and all(os.path.lexists(Path(folder, each)) for each in operands)
        if options and options <= _ONLY_NAMES:
            return []
        return _uncommitted(folder, operands if are_paths else [":/"])
    is_verbose = any(re.match(r"-(-|\w*)v", option) for option in options)
    return _uncommitted(folder, [":/"]) if command == "grep" or is_verbose else []


def secrets_searched(folder: str, globs: list[str]) -> list[str]:
    """As ripgrep does it: ignored files are skipped, but a glob brings back those that it matches."""
    names = [Path(each).name for glob in globs if not glob.startswith("!") for each in _alternatives(glob)]
    return list(secrets_under(folder, names) if names else _not_ignored(folder))


def secrets_under(folder: str, globs: Sequence[str] = ("*",)) -> Iterator[str]:
    matches = re.compile("|".join(map(translate, globs))).match
    due = time.monotonic() + WALK_SECONDS
    for parent, folders, names in os.walk(folder):
        if time.monotonic() >= due:
            yield _supposed(folder)
            return
        folders[:] = sorted(set(folders) - _NOT_WALKED)
        yield from filter(is_secret, (f"{parent}/{name}" for name in sorted(filter(matches, names))))


def _supposed(folder: str) -> str:
    """What a folder is taken to hold when it cannot be looked through, whatever is searched for."""
    return f"{folder}/**/.env"


def _not_ignored(folder: str) -> Iterator[str]:
    if not os.path.isdir(folder):  # noqa: PTH112 - pathlib raises for a long name
        return
    listed = _git(folder, "ls-files", "-z", "--others", "--exclude-standard")
    is_ignored = not listed and not Path(folder, ".git").exists() and _git(folder, "check-ignore", ".")
    if listed is None or is_ignored:
        yield from secrets_under(folder)
        return
    for name in filter(None, listed.split("\0")):
        if name.endswith("/") and name != "./":  # a repository of its own
            yield from _not_ignored(f"{folder}/{name[:-1]}")
        elif is_secret(name):
            yield f"{folder}/{name}"
    yield from _uncommitted(folder, ["."])


def _uncommitted(folder: str, paths: list[str]) -> list[str]:
    """Of those that Git tracks. The rest are known to all who have the repository, as its tests' keys are."""
    if (listed := _git(folder, "ls-files", "-z", "-v", "--", *paths)) is None:
        is_repository = any(os.path.lexists(each / ".git") for each in (Path(folder), *Path(folder).parents))
        return [_supposed(folder)] if is_repository else []
    tags = {entry[2:]: entry[0] for entry in listed.split("\0") if entry and is_secret(entry[2:])}
    if not tags:
        return []
    status = _git(
        folder, "--no-optional-locks", "--literal-pathspecs", "status", "--porcelain", "-z", "--", *tags
    )
    changed = {Path(entry[3:]).name for entry in (status or "").split("\0")}
    return [
        os.path.normpath(path)
        for name, tag in tags.items()
        if os.path.lexists(path := Path(folder, name))
        # With any tag but H, Git has been told not to look at it.
        and (status is None or tag != "H" or path.name in changed)
    ]


def _git(folder: str, *words: str) -> str | None:
    import subprocess

    command = ["git", "-c", "core.fsmonitor=", "-C", folder, *words]  # that setting names a program
    try:
        return os.fsdecode(
            subprocess.run(command, capture_output=True, timeout=GIT_SECONDS, check=True).stdout
        )
    except (OSError, subprocess.SubprocessError):
        return None


def _parted(words: list[str], program: str) -> tuple[list[tuple[str, str]], list[str]]:
    options, operands, rest = [], list[str](), iter(words)
    for word in rest:
        if word == "--":
            operands += rest
        elif found := _OPTION.fullmatch(word):
            value = found[2] or found[4]
            options.append((found[1] or found[3], next(rest, "") if value is None else value))
        elif word.startswith("-") and word != "-":
            options.append((word, next(rest, "") if (program, word) == ("rg", "--color") else ""))
        else:
            operands.append(word)
    return options, operands


def _alternatives(glob: str) -> list[str]:
    """Claude Code also takes several globs in one text. What `fnmatch` would misread matches anything."""
    found = re.fullmatch(r"([^{}]*)\{([^{}]*)\}([^{}]*)", glob)
    globs = [found[1] + each + found[3] for each in found[2].split(",")] if found else [glob]
    parts = [part for each in globs for part in {each, *re.split(r"[\s,]+", each)} if part]
    return ["*" if re.search(r"[{}\[\\(]", part) else part for part in parts]


def _real(path: str, folder: str) -> Path:
    return Path(os.path.realpath(Path(folder, path)))
