"""Adding the hooks to an agent's settings, and taking them out again."""

import json
import math
import os
import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from secondkey_hook import comments
from secondkey_hook.errors import HookError
from secondkey_hook.gateway import Gateway, access_file, find_access
from secondkey_hook.hosts import Host, Json
from secondkey_hook.state import write_whole

WAIT, MARGIN, QUICK = 300, 60, 15
_OURS = re.compile(r"(-m secondkey_hook|secondkey-hook['\"]?) (claude|codex|cursor|gemini)\b")
# If Python itself cannot start, as when its environment was deleted, the shell denies the call.
_OR_BLOCK = " || { echo 'Not executed: the Secondkey hook could not run. Tell the user.' >&2; exit 2; }"
_AFTERWARDS = {"codex": "Start Codex and trust them under /hooks: until then it skips them."}


def install(host: Host, file: str | None, wait: float | None) -> str:
    access = find_access(host.name)
    offered = Gateway(access, lambda *_: None, patience=5).send("GET", "/tools?format=mcp")["tools"]
    if "shell" not in [tool["name"] for tool in offered]:
        raise HookError(
            "this key may not use a tool named `shell`, so every call would be denied. Apply the file that "
            "`secondkey init --for coding` writes, and use the key of an agent with the role `coding`."
        )
    path, wait = _settings_file(host, file), WAIT if wait is None else wait
    text, settings = _load(path, host)
    hooks = _without_ours(settings.get("hooks", {}))
    # -P keeps the agent's folder, where a model can write, off the import path.
    command = f"{shlex.quote(sys.executable)} -E -P -m secondkey_hook {host.name}"
    for event in (host.prompt, host.before, *host.after):
        hook: Json = {"command": command, "timeout": QUICK * host.ticks}
        if event == host.before:
            timeout = math.ceil(wait + MARGIN) * host.ticks
            hook = {
                "command": f"{command} --wait {wait:g}{_OR_BLOCK}",
                "timeout": timeout,
                **host.fail_closed,
            }
        entry = hook if host.name == "cursor" else {"hooks": [{"type": "command", **hook}]}
        hooks.setdefault(event, []).append(entry)
    saved = access_file(host.name)
    saved.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_whole(saved, json.dumps(access._asdict()))
    _save(path, text, ({"version": 1} if host.name == "cursor" else {}) | settings | {"hooks": hooks})
    told = [
        f"Added the hooks to {path}, and saved the key in {saved}.",
        _AFTERWARDS.get(host.name, f"They apply when {host.title} next starts."),
        f"To undo this: secondkey-hook uninstall {host.name}"
        + (f" --settings {shlex.quote(file)}" if file else ""),
    ]
    if settings.get("disableAllHooks") or settings.get("hooksConfig", {}).get("enabled") is False:
        told.append("Warning: that file switches all hooks off, so nothing is guarded until you change it.")
    return "\n".join(told)


def uninstall(host: Host, file: str | None) -> str:
    path = _settings_file(host, file)
    text, settings = _load(path, host)
    hooks = _without_ours(settings.get("hooks", {}))
    if hooks == settings.get("hooks", {}):
        return f"{path} has none of Secondkey's hooks."
    settings["hooks"] = hooks
    if not hooks:
        del settings["hooks"]
    if settings in ({}, {"version": 1}) and comments.blanked(text) == text:
        path.unlink()
    else:
        _save(path, text, settings)
    if not is_installed(host):
        access_file(host.name).unlink(missing_ok=True)
    return f"Removed the hooks from {path}."


def is_installed(host: Host) -> bool:
    with suppress(HookError, OSError):
        hooks = _load(_settings_file(host, None), host)[1].get("hooks", {})
        return bool(_OURS.search(json.dumps(hooks.get(host.before, []))))
    return False


def _settings_file(host: Host, file: str | None) -> Path:
    """With links resolved, so that one into a folder of dotfiles stays a link."""
    folder, name = host.settings.split("/")
    return Path(file or Path(os.environ.get(host.home_variable) or Path.home() / folder, name)).resolve()


def _load(path: Path, host: Host) -> tuple[str, Json]:
    try:
        text = path.read_bytes().decode() if path.exists() else ""
        bare = comments.blanked(text) if host.allows_comments else text
        settings = json.loads(bare.removeprefix("\ufeff").strip() or "{}")
    except ValueError as error:
        raise HookError(
            f"{path} is not plain JSON ({error}), and was left as it is. "
            f"{host.title} may skip such a file, so mend it first."
        ) from None
    hooks = settings.get("hooks", {}) if isinstance(settings, dict) else None
    if not isinstance(hooks, dict):
        raise HookError(f"{path} does not hold an object with `hooks` by event, and was left as it is.")
    return text, settings


def _without_ours(hooks: Json) -> Json:
    kept = {
        event: _others(entries) if isinstance(entries, list) else entries for event, entries in hooks.items()
    }
    return {event: entries for event, entries in kept.items() if entries or entries == hooks[event]}


def _others(entries: list[Any]) -> list[Any]:
    kept = []
    for entry in entries:
        if isinstance(entry, dict) and entry.get("hooks"):
            if inner := _others(entry["hooks"]):
                kept.append(entry | {"hooks": inner})
        elif not (isinstance(entry, dict) and _OURS.search(str(entry.get("command")))):
            kept.append(entry)
    return kept


def _save(path: Path, old: str, settings: Json) -> None:
    """In the file's own indent, line ends and mode, and with its comments."""
    found, bare = re.search(r'\n([ \t]+)"', old), comments.blanked(old)
    indent = found[1] if found else "  "
    if bare == old:
        text = json.dumps(settings, indent=indent, ensure_ascii=False)
        text = "\ufeff" * old.startswith("\ufeff") + text + "\n" * (not old or old.endswith("\n"))
    else:
        text = comments.rewritten(old.replace("\r\n", "\n") + "\n{}" * ("{" not in bare), settings, indent)
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = path.stat().st_mode & 0o777 if path.exists() else 0o600
    write_whole(path, text.replace("\n", "\r\n") if "\r\n" in old else text, mode)
