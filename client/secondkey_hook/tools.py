"""Every agent's tools, as the six that a policy knows: shell, read, write, edit, fetch and other."""

import json
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from secondkey_hook import codex, files, patches, previews, searches
from secondkey_hook.hosts import Host, Json

_URL = re.compile(r"[a-z][a-z0-9+.-]{0,20}://\S+", re.IGNORECASE)
MOST_ROOTS = 8


class Place(NamedTuple):
    cwd: str
    workspace: list[str]

    def resolve(self, path: str) -> str:
        return files.resolve(path, self.cwd)


class ToolCall(NamedTuple):
    tool: str
    # Its `arguments` and `preview`, from the files as they are now.
    look: Callable[[], Json]


def call_of(event: Json, host: Host) -> ToolCall:
    name, given = event["tool_name"], event["tool_input"]
    tool, translate = TOOLS.get(name, ("other", _other))
    place = _place_of(event, host)
    if name in ("apply_patch", "ApplyPatch") and isinstance(given, str):
        given = {"command": given}
    if tool == "shell" and host.name == "codex":
        given = given | codex.left_out(event)
    try:
        if tool != "other":
            translate(given, place)
            return ToolCall(tool, partial(translate, given, place))
    except (KeyError, TypeError, AttributeError, patches.NotAPatch):
        pass  # a known tool in a new form is judged as an unknown one
    return ToolCall("other", partial(_other, {"name": name, "input": given}, place))


def _place_of(event: Json, host: Host) -> Place:
    """The workspace is where the agent was started. A home folder, or what holds it, is none."""
    roots = event.get("workspace_roots") or [os.environ.get(host.project_variable) or event["cwd"]]
    roots = [os.path.realpath(root) for root in roots[:MOST_ROOTS]]
    home = Path.home().resolve()
    return Place(
        os.path.realpath(event.get("cwd") or roots[0]),
        [root for root in roots if not home.is_relative_to(root)],
    )


def _text(given: Json, *names: str, default: str | None = None) -> str:
    """Agents name the same thing differently. Two names that disagree leave it unknown which one counts."""
    found = {given[name] for name in names if given.get(name) is not None} or {default}
    if len(found) > 1 or not isinstance(value := found.pop(), str):
        raise TypeError(names[0])
    return value


def _path(given: Json, default: str | None = None) -> str:
    return _text(given, "file_path", "path", "absolute_path", "notebook_path", "dir_path", default=default)


def _shell(given: Json, place: Place) -> Json:
    if "shell" in given:
        raise TypeError("shell")  # the line may not be bash at all
    command = _text(given, "command")
    cwd = place.resolve(
        _text(given, "workdir", "working_directory", "cwd", "dir_path", "directory", default="")
    )
    arguments = {
        "command": command,
        "cwd": cwd,
        "paths": files.behind(command, cwd),
        "workspace": place.workspace,
    }
    return {"arguments": arguments}


def _read(given: Json, place: Place) -> Json:
    return {
        "arguments": {"paths": files.named_and_real(_path(given), place.cwd), "workspace": place.workspace}
    }


def _search(*pattern_names: str, reads: bool) -> Callable[[Json, Place], Json]:
    """For a tool that takes a folder and globs. `reads`: it gives the files' text, and not only names."""

    def translate(given: Json, place: Place) -> Json:
        folder = place.resolve(_text(given, "path", "dir_path", "target_directory", default=""))
        globs: list[Any] = [given.get(name) or [] for name in pattern_names]
        globs = [each for value in globs for each in (value if isinstance(value, list) else [value])]
        paths = [folder, *(files.resolve(each, folder) for each in globs)]
        if reads:
            skips_nothing = given.get("no_ignore") and not globs
            paths += searches.secrets_searched(folder, ["*"] if skips_nothing else globs)
            paths += [secret for path in paths[1 : len(globs) + 1] for secret in searches.secrets_under(path)]
        return {"arguments": {"paths": files.bounded(paths), "workspace": place.workspace}}

    return translate


def _changing(changes: list[previews.Change], place: Place, **arguments: Any) -> Json:
    paths = files.bounded(path for change in changes for path in files.named_and_real(change.path, place.cwd))
    resolved = [change._replace(path=place.resolve(change.path)) for change in changes]
    return {
        "arguments": {"paths": paths, **arguments, "workspace": place.workspace},
        "preview": previews.preview_of(resolved, paths, place.workspace),
    }


def _write(given: Json, place: Place) -> Json:
    content = _text(given, "content", "contents")
    return _changing([previews.Change(_path(given), lambda _: content)], place, content=content)


def _replace(given: Json, place: Place) -> Json:
    edits = [
        {
            "old": _text(each, "old_string"),
            "new": _text(each, "new_string"),
            "all": bool(each.get("replace_all") or each.get("allow_multiple"))
            or each.get("expected_replacements", 1) != 1,
        }
        for each in given.get("edits") or [given]
    ]
    return _changing([previews.Change(_path(given), partial(previews.replaced, edits))], place, change=edits)


def _patch(given: Json, place: Place) -> Json:
    patch = _text(given, "command", "patch", "input")
    return _changing(patches.changes_of(patch), place, change=patch)


def _delete(given: Json, place: Place) -> Json:
    return _changing([previews.Change(_path(given), lambda _: None)], place, change="delete")


def _notebook(given: Json, place: Place) -> Json:
    return _changing([previews.Change(_path(given), previews.unforeseen)], place, change=given)


def _fetch(given: Json, place: Place) -> Json:
    text = _text(given, "prompt", "query", "search_term", default="")
    urls = [_text(given, "url")] if "url" in given else _URL.findall(text)
    if "prompt" in given and not urls:
        raise KeyError("url")  # Gemini CLI would let its model find one
    if not (urls or text):
        raise KeyError("url")
    return {"arguments": {"urls": urls, "text": text}}


def _other(given: Json, place: Place) -> Json:
    """Numbers are sent as the gateway can keep them, or else the whole as text."""
    is_plain = not re.search(r"[0-9]{16}|\.[0-9]{14}|\\u0000", text := json.dumps(given["input"]))
    return {
        "arguments": {"name": given["name"], "input": given["input"] if is_plain else text, "cwd": place.cwd}
    }


_NAMES: list[tuple[str, Callable[[Json, Place], Json], str]] = [
    ("shell", _shell, "Bash Shell run_shell_command"),
    ("read", _read, "Read NotebookRead read_file view_image"),
    ("read", _search("pattern", "glob_pattern", reads=False), "Glob LS glob list_directory"),
    (
        "read",
        _search("glob", "include", "include_pattern", reads=True),
        "Grep grep_search search_file_content",
    ),
    ("read", _search("include", "paths", reads=True), "read_many_files"),
    ("write", _write, "Write write_file"),
    ("edit", _replace, "Edit MultiEdit StrReplace replace"),
    ("edit", _patch, "apply_patch ApplyPatch"),
    ("edit", _delete, "Delete"),
    ("edit", _notebook, "NotebookEdit"),
    ("fetch", _fetch, "WebFetch WebSearch web_fetch google_web_search"),
]
TOOLS = {name: (tool, translate) for tool, translate, names in _NAMES for name in names.split()}
