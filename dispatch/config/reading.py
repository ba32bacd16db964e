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

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from dispatch.config.lines import Outline, json_outline, line_of, yaml_outline
from dispatch.config.problems import BadFile, Problem, spelled

MAX_FILE_BYTES = 64 * 1024**2
MAX_VALUES = 2_000_000  # after aliases are expanded
MAX_DEPTH = 100
_TAG = "tag:yaml.org,2002:"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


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

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        """Given `data`, `path` is only a name for messages."""
        self.path = path
        self._text = read_text(path) if data is None else _decoded(data, path)
        self._is_json = path.suffix.lower() == ".json"
        self._yaml = YAML(typ="safe", pure=True)
        self._values_left = MAX_VALUES
        self._faults: dict[str, None] = {}
        self._needed_yaml = False
        self.value = self._read()

    def describe(self, problems: Iterable[Problem]) -> list[str]:
        """One line of text for each problem, in the order of the file."""
        located = sorted(
            ((line_of(each.place, self._outline), each) for each in problems), key=lambda pair: pair[0]
        )
        return [
            ": ".join(filter(None, (f"{self.path}:{line}", spelled(problem.place), problem.message)))
            for line, problem in located
        ]

    def _read(self) -> Any:
        # JSON's own parser is a hundred times faster. What it doubts is left to the one that knows lines.
        with suppress(ValueError, RecursionError):
            value = json.loads(self._text, object_pairs_hook=_without_repeats)
            if _is_plain(value, MAX_DEPTH):
                return value
        self._needed_yaml = True
        value = None if self._root is None else self._value(self._root, 0)
        if self._faults:
            raise BadFile(*self._faults)
        return value

    @cached_property
    def _outline(self) -> Outline:
        return yaml_outline(self._root) if self._needed_yaml else json_outline(self._text)

    @cached_property
    def _root(self) -> Node | None:
        try:
            # JSON may be indented with tabs, and YAML may not.
            text = self._text.replace("\t", " ") if self._is_json else self._text
            with _collector_paused():
                root: Node | None = self._yaml.compose(text)
        except MarkedYAMLError as error:
            raise BadFile(self._syntax_fault(error)) from None
        except YAMLError as error:
            line = self._text.count("\n", 0, getattr(error, "position", 0)) + 1
            raise BadFile(f"{self.path}:{line}: {str(error).splitlines()[0]}") from None
        except (RecursionError, AssertionError, ValueError):
            raise BadFile(f"{self.path}: is nested too deeply, or is not YAML 1.2") from None
        return root

    def _syntax_fault(self, error: MarkedYAMLError) -> str:
        line = (error.problem_mark or error.context_mark).line + 1
        cause = ", ".join(filter(None, (error.context, error.problem)))
        if error.context_mark and error.context_mark.line + 1 != line:
            cause += f" (it began on line {error.context_mark.line + 1})"
        if "\xa0" in "".join(self._text.split("\n")[max(line - 3, 0) : line]):
            cause += "; there is a no-break space on or just above this line, where YAML needs a plain one"
        elif "'\\t'" in cause:
            cause += "; indent with spaces, not tabs"
        elif "'`'" in cause and self._text.lstrip().startswith("```"):
            cause += "; remove the ``` lines around the text"
        elif re.search(r"scanning an alias|flow (mapping|sequence), expected .*, but got '[\[{]'", cause):
            cause += "; put '...' around a value that starts with * or holds brackets"
        elif re.search("mapping values are not allowed|expected <block end>, but found '<scalar>'", cause):
            cause += "; check the indentation, and put '...' around a value that holds a colon or quotes"
        return f"{self.path}:{line}: {cause}"

    def _fault(self, node: Node, message: str) -> str:
        fault = f"{self.path}:{node.start_mark.line + 1}: {message}"
        self._faults[fault] = None
        return fault

    def _value(self, node: Node, depth: int) -> Any:
        self._values_left -= 1
        if depth > MAX_DEPTH:
            raise BadFile(self._fault(node, f"is nested more than {MAX_DEPTH} deep, or contains itself"))
        if self._values_left < 0:
            raise BadFile(self._fault(node, f"the file holds more than {MAX_VALUES:,} values"))
        tag = str(node.tag).removeprefix(_TAG)
        if isinstance(node, MappingNode) and tag == "map":
            return self._mapping(node, depth)
        if isinstance(node, SequenceNode) and tag == "seq":
            return [self._value(item, depth + 1) for item in node.value]
        if isinstance(node, ScalarNode) and tag in ("str", "timestamp", "value", "merge"):
            return self._string(node)
        if isinstance(node, ScalarNode) and tag in ("int", "float", "bool", "null"):
            with suppress(ValueError, KeyError, IndexError):
                value = getattr(self._yaml.constructor, f"construct_yaml_{tag}")(node)
                if _is_plain(value, 1):
                    return value
            return self._fault(node, f"{node.value[:40]} is not a value that JSON can hold")
        return self._fault(
            node, f"the tag {tag} is not supported; put '...' around a value that starts with !"
        )

    def _string(self, node: ScalarNode) -> str:
        text: str = node.value
        if self._is_json and not node.style and text in ("NaN", "Infinity", "-Infinity"):
            self._fault(node, f"{text} is not a value that JSON can hold")
        with suppress(UnicodeError):  # JSON writes one astral character as two escapes
            text = text.encode("utf-16", "surrogatepass").decode("utf-16")
        if _UNSTORABLE.search(text):
            self._fault(node, "text may not hold NUL or half of a surrogate pair")
        return text

    def _mapping(self, node: MappingNode, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key, item in node.value:
            if not isinstance(key, ScalarNode):
                self._fault(key, "a key must be text; put '...' around a value that starts with {")
                continue
            name, value = self._string(key), self._value(item, depth + 1)
            if name in lines:
                self._fault(key, f"the key {name} is repeated; it is first on line {lines[name]}")
            lines.setdefault(name, key.start_mark.line + 1)
            if str(key.tag) != _TAG + "merge":
                own[name] = value
                continue
            for parent in value if isinstance(value, list) else [value]:
                if isinstance(parent, dict):
                    inherited = parent | inherited
                else:
                    self._fault(key, "<< takes a mapping, or a list of them")
        return inherited | own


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
        return not _UNSTORABLE.search(value)
    return not isinstance(value, float) or math.isfinite(value)
