"""Reading YAML or JSON into plain JSON values, however the file was saved, and finding a value's line."""

import gc
import json
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from dispatch.catalog.problems import BadFile, Place, Problem, spelled
from dispatch.configuring.loading.lines import Outline, json_outline, line_of
from dispatch.configuring.loading.yaml_text import MAX_DEPTH, UNSTORABLE, Faults, read_yaml

MAX_FILE_BYTES = 64 * 1024**2
_STRING = r'"(?:[^"\\\n]++|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|(?://|#).*|/\*[\s\S]*?(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[]}}])")
_NOT_A_NUMBER = re.compile(rf"{_STRING}|(NaN|-?Infinity)")


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return _decoded(file.read(MAX_FILE_BYTES + 1), path)
    except OSError as error:
        raise BadFile(f"{path}: cannot be read: {error.strerror}") from None


def _decoded(data: bytes, path: Path) -> str:
    """The same text whether the file has a BOM, CRLF line ends or is in UTF-16."""
    if len(data) > MAX_FILE_BYTES:
        raise BadFile(f"{path}: is larger than {MAX_FILE_BYTES // 1024**2} MB")
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise BadFile(f"{path}:{line}: is not UTF-8 or UTF-16 text; save the file as UTF-8") from None
    text = re.sub("\r+\n|\r", "\n", text.lstrip("\ufeff"))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadFile(f"{path}:{line}: holds a NUL character, so it is not a text file")
    return text


class Document:
    """A YAML 1.2 or JSON file. Keys and dates stay text, and a repeated key is refused."""

    def __init__(self, path: Path, data: bytes | None = None, *, has_expressions: bool = True) -> None:
        """Given `data`, `path` is only a name for messages."""
        self.path, self._has_expressions = path, has_expressions
        self._text = read_text(path) if data is None else _decoded(data, path)
        try:
            with _collector_paused():
                self.value = self._read()
        except Faults as faults:
            raise BadFile(*(f"{path}:{line}: {message}" for line, message in faults.args)) from None

    def describe(self, problems: Iterable[Problem]) -> list[str]:
        """One line of text for each problem, in the order of the file."""
        located = sorted(
            ((line_of(each.place, self._outline), each) for each in problems), key=lambda pair: pair[0]
        )
        return [
            ": ".join(filter(None, (f"{self.path}:{line}", spelled(problem.place), problem.message)))
            for line, problem in located
        ]

    def where(self, place: Place) -> str:
        return f"{self.path}:{line_of(place, self._outline)}"

    def _read(self) -> Any:
        if self.path.suffix.lower() == ".json" or self._text.lstrip().startswith("{"):
            # JSON's own parser is ten times faster. What it doubts is left to the one that knows lines.
            with suppress(ValueError, RecursionError):
                value = self._json()
                if _is_plain(value, MAX_DEPTH):
                    return value
            if self.path.suffix.lower() == ".json":
                self._text = self._text.replace("\t", " ")  # YAML may not be indented with tabs
        value, self._outline = read_yaml(self._text, is_configuration=self._has_expressions)
        return value

    def _json(self) -> Any:
        """Comments and a last comma are taken as editors take them."""
        parse = json.JSONDecoder(
            object_pairs_hook=_without_repeats, parse_constant=self._refuse_constant
        ).decode
        text = self._text
        try:
            with suppress(json.JSONDecodeError):
                return parse(text)
            for skipped in (_COMMENT, _LAST_COMMA):
                text = skipped.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)
            return parse(text)
        except json.JSONDecodeError as error:
            if self.path.suffix.lower() != ".json":
                text = self._text
                raise
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            raise Faults((error.lineno, f"is not valid JSON: {cause}, at column {error.colno}")) from None
        finally:
            self._text = text

    def _refuse_constant(self, name: str) -> None:
        place = next(found.start() for found in _NOT_A_NUMBER.finditer(self._text) if found[1])
        raise Faults((self._text.count("\n", 0, place) + 1, f"{name} is not a value that JSON can hold"))

    @cached_property
    def _outline(self) -> Outline:
        return json_outline(self._text)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsing makes many objects and no cycles, so a large file would be searched for them in vain."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a repeated key")
    return mapping


def _is_plain(value: Any, depth: int) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return depth >= 0 and all(_is_plain(item, depth - 1) for item in value)
    if isinstance(value, str):
        return not UNSTORABLE.search(value)
    return not isinstance(value, float) or math.isfinite(value)
