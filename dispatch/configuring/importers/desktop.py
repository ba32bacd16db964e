"""Turning the servers in a desktop client's JSON into entries, and the secrets that those name.

A catalog is shared, so a value is a secret unless it is plainly a setting. No message quotes one.
"""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from dispatch.catalog.schema.sandbox import host_of
from dispatch.values.detection import mask_detected
from secondkey_common.errors import Refusal

_STRING = r'("(?:[^"\\]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])", re.DOTALL)
_VARIABLE = re.compile(r"\$\{(?:env:)?([^}]+?)(?::-([^}]*))?\}")
_HINT = (
    r"(?:key|token|secret|pass(?:word|wd|phrase)?|pwd|auth(?:orization)?|bearer|credentials?|cookie"
    r"|(?<![a-z])(?:pat|pin|dsn|sig))"
)
_NAMES_A_SECRET = re.compile(rf"{_HINT}(?![a-z])", re.IGNORECASE)
_NAMES_A_SETTING = re.compile(
    r"(?:^|[_-]|PG)(?:PATH|HOME|DIR|FILE|LANG|TZ|LEVEL|ENV|REGION|PORT|HOST|TIMEOUT|MODE|PROFILE|USER|USERNAME"
    r"|EMAIL|MODEL|FORMAT|VERSION|DATABASE|TOOLSETS|ACCEPT|AGENT)$",
    re.IGNORECASE,
)
_ORIGIN = re.compile(r"https?://[\w.-]+(:\d+)?(/(api|v\d))*/?")
# A long run of letters and digits, or a UUID, as in an address that is itself the password.
_RANDOM = re.compile(
    r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{20,}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE
)
_GIVES_A_SECRET = re.compile(rf"""{_HINT}["']?\s*[=:]\s*["']?(?:\w+ )?(?!\w* ?\$\{{)[^\s"']""", re.IGNORECASE)


class LeftOut(Refusal):
    """The server needs no importing."""


class _Given(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str = ""
    args: list[str] = []
    env: dict[str, bool | str | None] = Field({}, strict=False)
    url: str = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    type: str = Field("", validation_alias=AliasChoices("type", "transport"))
    disabled: bool = False
    folder_or_file: str = Field("", validation_alias=AliasChoices("cwd", "envFile"))


@dataclass
class Server:
    name: str
    entry: dict[str, Any] = field(default_factory=dict)
    credential: dict[str, Any] = field(default_factory=dict)
    # None where the client would ask for the value, or the environment lacks it.
    secrets: dict[str, str | None] = field(default_factory=dict, repr=False)

    @property
    def sections(self) -> dict[str, Any]:
        return {
            **({"credentials": {self.name: self.credential}} if self.credential else {}),
            "mcp_servers": {self.name: self.entry},
        }

    def keep(self, key: str, value: str | None) -> str:
        name = re.sub(r"\W", "_", f"{self.name}_{key}", flags=re.ASCII).upper()
        while name in self.secrets:
            name += "_"
        self.secrets[name] = value
        return name


def is_a_clients_file(path: Path) -> bool:
    try:
        return bool(servers_in(path))
    except Refusal:
        return False


def servers_in(path: Path) -> dict[str, Any]:
    """Editors allow comments and a last comma in these files."""
    try:
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))
        text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
        document = json.loads(_LAST_COMMA.sub(lambda found: found[1] or "", text))
    except OSError as error:
        raise Refusal(f"{path}: {error.strerror}.") from None
    except json.JSONDecodeError as error:
        raise Refusal(f"{path}, line {error.lineno}: this is not JSON. {error.msg}.") from None
    except (UnicodeError, RecursionError):
        raise Refusal(f"{path} is not JSON.") from None
    for place in (document, document.get("mcp")) if isinstance(document, dict) else ():
        for key in ("mcpServers", "servers"):
            if isinstance(place, dict) and isinstance(servers := place.get(key), dict) and servers:
                return servers
    raise Refusal(f"{path} has no server under `mcpServers` or `servers`.")


def name_for(label: str) -> str:
    return re.sub(r"[^\w.-]+", "-", label, flags=re.ASCII).strip(".-")[:64] or "server"


def converted(label: str, written: Any, path: Path, isolation: str | None) -> Server:
    try:
        given = _Given.model_validate(written)
    except ValidationError as error:
        first = error.errors()[0]
        raise Refusal(f"{'.'.join(map(str, first['loc'][:2])) or 'its entry'}: {first['msg']}.") from None
    if given.disabled:
        raise LeftOut("it is disabled.")
    if Path(given.command).name == "secondkey" or given.args[:3] == ["-m", "secondkey", "connect"]:
        raise LeftOut("it is Secondkey itself.")
    if given.type == "sse":
        raise Refusal("it uses the older SSE transport. Give its Streamable HTTP address, if it has one.")
    if bool(given.command) == bool(given.url):
        raise Refusal("it needs either a command or a url.")
    if given.folder_or_file:
        raise Refusal("`cwd` and `envFile` cannot be carried over. Use absolute paths, and `env`.")
    server = Server(name_for(label))
    folder = path.absolute().parent
    places = {"userHome": str(Path.home()), "HOME": str(Path.home())}
    places["workspaceFolder"] = str(folder.parent if folder.name.startswith(".") else folder)
    if given.command:
        _add_program(server, given, places, isolation)
    else:
        _add_address(server, given, places)
    server.entry["pins"] = f"{server.name}.tools.json"
    return server


def _add_program(server: Server, given: _Given, places: dict[str, str], isolation: str | None) -> None:
    argv = [
        _VARIABLE.sub(lambda found: places.get(found[1], found[0]), each)
        for each in (given.command, *given.args)
    ]
    values = {
        name: str(value).lower() if isinstance(value, bool) else value
        for name, value in given.env.items()
        if value is not None
    }
    hidden = [value for name, value in values.items() if len(value) >= 8 and not _is_setting(name, value)]
    for number in _secret_arguments(argv, hidden):
        raise Refusal(
            f"argument {number} seems to hold a secret, which a catalog must not. Pass it under `env`."
        )
    # Some programs fill in their own variables.
    if unknown := [name for each in argv for name, _ in _VARIABLE.findall(each) if name not in values]:
        raise Refusal(f"its arguments use ${{{unknown[0]}}}. Write the value out, or pass it under `env`.")
    env: dict[str, Any] = (
        {"HOME": places["HOME"]} if isolation == "none" else {}
    )  # npx and uvx keep downloads there
    for name, written in values.items():
        value = _filled(written, places)
        env[name] = (
            value if value is not None and _is_setting(name, value) else {"secret": server.keep(name, value)}
        )
    sandbox = {key: value for key, value in (("isolation", isolation), ("env", env)) if value}
    server.entry = {"command": argv, **({"sandbox": sandbox} if sandbox else {})}


def _add_address(server: Server, given: _Given, places: dict[str, str]) -> None:
    try:
        host = host_of(given.url)
    except ValueError:
        raise Refusal(
            "its url must be a whole http or https address, with no password or variable."
        ) from None
    if _holds_a_secret(given.url) or _VARIABLE.search(given.url):
        raise Refusal("its url seems to hold a secret, which a catalog must not. Send it under `headers`.")
    plain, secret = {}, {}
    for name, written in given.headers.items():
        scheme = found[0] if (found := re.match(r"(?i)(Bearer|Basic|Token) ", written)) else ""
        value = _filled(written.removeprefix(scheme), places)
        if value is not None and not scheme and _is_setting(name, value):
            plain[name] = value
        else:
            secret[name] = {**({"prefix": scheme} if scheme else {}), "secret": server.keep(name, value)}
    server.entry = {"url": given.url, **({"headers": plain} if plain else {})}
    if secret:
        first = next(iter(secret))
        server.credential = {"hosts": [host], "header": first, **secret.pop(first)}
        server.credential |= {"headers": secret} if secret else {}
        server.entry["credential"] = server.name


def _filled(text: str, places: dict[str, str]) -> str | None:
    known = {**os.environ, **places}
    if any(found[1] not in known and found[2] is None for found in _VARIABLE.finditer(text)):
        return None
    return _VARIABLE.sub(lambda found: known.get(found[1], found[2]), text)


def _is_setting(name: str, value: str) -> bool:
    is_path = value.startswith("/") and os.access(value.replace("\0", "?"), os.F_OK)
    if is_path or value.strip().lower() in ("", "true", "false", "0", "1"):
        return True
    if _NAMES_A_SECRET.search(name) or _holds_a_secret(value):
        return False
    return bool(_ORIGIN.fullmatch(value) or (_NAMES_A_SETTING.search(name) and "://" not in value))


def _holds_a_secret(text: str) -> bool:
    if mask_detected(text) != text or _GIVES_A_SECRET.search(text):
        return True
    if address := re.search(r"[a-z]+://\S+", text):
        try:
            return bool(_RANDOM.search(address[0].removeprefix(f"https://{urlsplit(address[0]).hostname}")))
        except ValueError:
            return True
    return not text.startswith("/") and "@sha256:" not in text and bool(_RANDOM.search(text))


def _secret_arguments(argv: list[str], hidden: list[str]) -> Iterator[int]:
    for number, (before, each) in enumerate(zip(["", *argv], argv, strict=False)):
        is_asked_for = bool(re.fullmatch(rf"(?i)--?[\w-]*{_HINT}", before)) and not each.startswith(
            ("-", "${")
        )
        if is_asked_for or _holds_a_secret(each) or any(value in each for value in hidden):
            yield number
