"""URLs and header values with {placeholders}. A value never becomes more than one value."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from dispatch.expressions_syntax import Path
from dispatch.kinds.previews import Declined, needs_principal

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_PRINTABLE = re.compile(r"[ -~]*")
_URL_SYNTAX = "/?:@!$&'()*+,;=%[]"


class Absent(Exception):
    """An optional argument was not given, so the query parameter or header that it fills is left out."""


@dataclass(frozen=True)
class Template:
    text: str
    # Whether {version} is the inspection's. Elsewhere it is an argument like any other.
    inspected: bool = False

    @property
    def paths(self) -> list[Path]:
        return [self._path(name) for name in PLACEHOLDER.findall(self.text)]

    def _path(self, name: str) -> Path:
        path = tuple(name.strip().split("."))
        is_variable = len(path) > 1 and path[0] in ("args", "principal", "resource")
        return path if is_variable or (self.inspected and path == ("version",)) else ("args", *path)

    def fill(self, variables: dict[str, Any], escape: Callable[[Path, str], str]) -> str:
        def replacement(match: re.Match[str]) -> str:
            path = self._path(match[1])
            return escape(path, _text_at(path, variables))

        return PLACEHOLDER.sub(replacement, self.text)

    def header(self, variables: dict[str, Any]) -> str | None:
        try:
            return self.fill(variables, _for_header)
        except Absent:
            return None


class Url:
    def __init__(self, text: str, *, inspected: bool = False) -> None:
        """Raises ValueError, saying what to mend."""
        found = re.fullmatch(r"(https?://[^/?#]+)([^?#]*)(?:\?([^#]*))?", text, re.IGNORECASE)
        if not found:
            raise ValueError("it must begin with http:// or https:// and a host, and have no #")
        self.origin = found[1]
        if re.search(r"[{}]", self.origin):
            raise ValueError("a placeholder may not stand in the host or port")
        if "@" in self.origin:
            raise ValueError("it may not hold a user name or password; use a credential")
        if re.search(r"[{}\s]", PLACEHOLDER.sub("", text)):
            raise ValueError("it has a space or an unmatched brace; write them as %20, %7B and %7D")
        parts = urlsplit(self.origin)
        self.hostname = (parts.hostname or "").encode("idna").decode()
        self.port = parts.port if parts.port is not None else 443 if parts.scheme == "https" else 80
        self.path = Template(found[2], inspected)
        self.query = [Template(pair, inspected) for pair in (found[3] or "").split("&") if pair]

    @property
    def host(self) -> str:
        """As the egress door names it."""
        return f"[{self.hostname}]:{self.port}" if ":" in self.hostname else f"{self.hostname}:{self.port}"

    @property
    def paths(self) -> list[Path]:
        return [path for template in (self.path, *self.query) for path in template.paths]

    def fill(self, variables: dict[str, Any], more_query: str = "") -> str:
        try:
            path = self.path.fill(variables, _for_path)
        except Absent as absent:
            raise _unusable(absent.args[0], "is needed") from None
        pairs = []
        for pair in self.query:
            try:
                pairs.append(pair.fill(variables, lambda _, text: quote(text, safe="")))
            except Absent:
                continue
        query = "&".join(filter(None, (*pairs, more_query)))
        return self.origin + quote(f"{path}?{query}" if query else path, safe=_URL_SYNTAX)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _text_at(path: Path, variables: dict[str, Any]) -> str:
    if path[0] == "principal" and "principal" not in variables:
        raise needs_principal()
    value: Any = variables
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    if value is None:
        raise Absent(path) if path[0] == "args" else _unusable(path, "is missing")
    if isinstance(value, dict | list):
        raise _unusable(path, "must be text, a number, true or false")
    return as_text(value)


def _for_path(path: Path, text: str) -> str:
    if text in ("", ".", ".."):
        raise _unusable(path, 'may not be empty, "." or ".."')
    return quote(text, safe="")


def _for_header(path: Path, text: str) -> str:
    if not _PRINTABLE.fullmatch(text) or text != text.strip():
        raise _unusable(path, "must be printable ASCII on one line, with no space at either end")
    return text


def _unusable(path: Path, fault: str) -> Declined:
    if path[0] == "args":
        return Declined("model", "invalid_arguments", f"The argument {'.'.join(path[1:])} {fault}.")
    error = ("policy", "forbidden") if path[0] == "principal" else ("tool", "tool_error")
    return Declined(*error, f"This tool uses {'.'.join(path)}, which {fault}.")
