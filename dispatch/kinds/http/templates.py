"""URLs and header values with {placeholders}. A value never becomes more than one value."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from dispatch.catalog.schema.http import Style
from dispatch.kinds.http.styles import as_text, expanded
from dispatch.kinds.previews import Declined, needs_principal
from dispatch.policy.cel.syntax import Path

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_PRINTABLE = re.compile(r"[ -~]*")
_URL_SYNTAX = "/?:@!$&'()*+,;=%[]"
MOST_DECODINGS = 4


class Absent(Exception):
    """An optional argument was not given, so the query parameter or header that it fills is left out."""


@dataclass(frozen=True)
class Template:
    text: str
    # Whether {version} is the inspection's. Elsewhere it is an argument like any other.
    inspected: bool = False
    styles: Mapping[str, Style] = field(default_factory=dict)  # by placeholder

    @property
    def paths(self) -> list[Path]:
        return [self._path(name) for name in PLACEHOLDER.findall(self.text)]

    def _path(self, name: str) -> Path:
        path = tuple(name.strip().removeprefix("+").removesuffix("*").split("."))
        is_variable = len(path) > 1 and path[0] in ("args", "principal", "resource")
        return path if is_variable or (self.inspected and path == ("version",)) else ("args", *path)

    def fill(self, variables: dict[str, Any], escape: Callable[[str, Path, str], str]) -> str:
        """`escape` is given each placeholder as it is written, its path and its value."""

        def replacement(match: re.Match[str]) -> str:
            name, path = match[1].strip(), self._path(match[1])
            value, escaped = _value_at(path, variables), partial(escape, name, path)
            if style := self.styles.get(name):
                return expanded(path[-1], value, style, escaped)
            if isinstance(value, dict | list):
                raise _unusable(path, "must be text, a number, true or false")
            return escaped(as_text(value))

        return PLACEHOLDER.sub(replacement, self.text)

    def header(self, variables: dict[str, Any]) -> str | None:
        try:
            return self.fill(variables, _for_header)
        except Absent:
            return None


class Url:
    def __init__(
        self, text: str, *, inspected: bool = False, styles: Mapping[str, Style] | None = None
    ) -> None:
        """Raises ValueError, saying what to mend."""
        found = re.fullmatch(r"(https?://[^/?#]+)([^?#]*)(?:\?([^#]*))?", text, re.IGNORECASE)
        if not found:
            raise ValueError("it must begin with http:// or https:// and a host, and have no #")
        self.text, self.origin = text, found[1]
        if re.search(r"[{}]", self.origin):
            raise ValueError("a placeholder may not stand in the host or port")
        if "@" in self.origin:
            raise ValueError("it may not hold a user name or password; use a credential")
        if re.search(r"[{}\s]", PLACEHOLDER.sub("", text)):
            raise ValueError("it has a space or an unmatched brace; write them as %20, %7B and %7D")
        parts = urlsplit(self.origin)
        self.hostname = (parts.hostname or "").encode("idna").decode()
        self.port = parts.port if parts.port is not None else 443 if parts.scheme == "https" else 80
        self.path = Template(found[2], inspected, styles or {})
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
                pairs.append(pair.fill(variables, lambda _, __, text: quote(text, safe="")))
            except Absent:
                continue
        query = "&".join(filter(None, (*pairs, more_query)))
        return self.origin + quote(f"{path}?{query}" if query else path, safe=_URL_SYNTAX)


def may_hold_slash(placeholder: str) -> bool:
    return placeholder.strip().startswith("+") or placeholder.strip().endswith("*")


def segments_of(text: str) -> list[str]:
    """As a chain of proxies and servers might split it, each decoding it once more. A segment ends at `;`."""
    for _ in range(MOST_DECODINGS):
        text = unquote(unicodedata.normalize("NFKC", text))
    return [segment.partition(";")[0] for segment in re.split(r"[/\\]", text)]


def _value_at(path: Path, variables: dict[str, Any]) -> Any:
    if path[0] == "principal" and "principal" not in variables:
        raise needs_principal()
    value: Any = variables
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    if value is None:
        raise Absent(path) if path[0] == "args" else _unusable(path, "is missing")
    return value


def _for_path(placeholder: str, path: Path, text: str) -> str:
    segments = [segment.strip() for segment in segments_of(text)]
    if len(segments) > 1 and not may_hold_slash(placeholder):
        raise _unusable(path, "is one segment of a path, so it may not hold / or \\, even encoded")
    if not any(segments) or "." in segments or ".." in segments:
        raise _unusable(path, 'may not be empty, or be or hold a "." or ".." segment')
    return quote(text, safe="/" if placeholder.startswith("+") else "")


def _for_header(_: str, path: Path, text: str) -> str:
    if not _PRINTABLE.fullmatch(text) or text != text.strip():
        raise _unusable(path, "must be printable ASCII on one line, with no space at either end")
    return text


def _unusable(path: Path, fault: str) -> Declined:
    if path[0] == "args":
        return Declined("model", "invalid_arguments", f"The argument {'.'.join(path[1:])} {fault}.")
    error = ("policy", "forbidden") if path[0] == "principal" else ("tool", "tool_error")
    return Declined(*error, f"This tool uses {'.'.join(path)}, which {fault}.")
