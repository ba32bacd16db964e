"""Adding imported entries to a configuration file, leaving all that it already says as it is."""

import json
import re
import shutil
import tempfile
import textwrap
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from dispatch.catalog.problems import BadFile
from dispatch.configuring.loading.reading import Document, read_text
from dispatch.configuring.loading.yaml_text import is_text_unquoted

Sections = dict[str, Any]


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        """PyYAML's own choice of quotes is for YAML 1.1, where 1e3 is text."""
        style = "'" if not is_text_unquoted(text) else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_map(self, mapping: dict[str, Any]) -> yaml.Node:
        return self.represent_mapping("tag:yaml.org,2002:map", mapping, _is_short(mapping.values()))

    def represent_items(self, items: list[Any]) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, _is_short(items))


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(dict, _Dumper.represent_map)
_Dumper.add_representer(list, _Dumper.represent_items)


def _is_short(values: Collection[Any]) -> bool:
    """Enough to stand on one line."""
    is_flat = not any(isinstance(each, dict | list) for each in values)
    return is_flat and sum(len(str(each)) + 2 for each in values) <= 60


def as_yaml(value: Any) -> str:
    """An expression reads best on one line, so none is folded."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**6)


def create(path: Path, config: Sections) -> None:
    with path.open("x", encoding="utf-8") as file:
        file.write(_as_json(config) if _is_json(path) else as_yaml(config))


def tools_in(path: Path) -> list[str]:
    value = Document(path).value
    tools = value.get("tools") if isinstance(value, dict) else None
    return list(tools) if isinstance(tools, dict) else []


def add_entries(path: Path, sections: dict[str, Sections], rules: list[Sections]) -> dict[str, list[str]]:
    """Returns, for each section, the names that the file already had. Those entries are kept."""
    existing, text = Document(path).value, read_text(path)
    if not isinstance(existing, dict) or not all(
        isinstance(existing.get(key) or {}, dict) for key in sections
    ):
        raise BadFile(f"{path}: this is not a Secondkey configuration")
    expected, kept = dict(existing), {}
    for key, entries in sections.items():
        present = existing.get(key) or {}
        kept[key] = [name for name in entries if name in present]
        if new := {name: entry for name, entry in entries.items() if name not in present}:
            expected[key] = present | new
            text = _inserted(text, key, new)
    if rules:
        expected["rules"] = [*rules, *(existing.get("rules") or ())]
        text = _inserted(text, "rules", rules)
    if expected != existing:
        _replace(path, _as_json(expected) if _is_json(path) else text, expected)
    return kept


def _inserted(text: str, key: str, entries: Sections | list[Sections]) -> str:
    heading = re.search(rf"^{key}:[ ]*(\{{\}}|\[\])?[ ]*(#.*)?$", text, re.MULTILINE)
    if not heading:
        return f"{text.rstrip()}\n\n{as_yaml({key: entries})}"
    rest = text[heading.end() :]
    # A list's items may stand at the margin, and a mapping's keys may not.
    first_entry = re.search(r"^( *)([^#\s])", rest, re.MULTILINE)
    indent = first_entry[1] if first_entry and (first_entry[1] or first_entry[2] == "-") else "  "
    block = textwrap.indent(textwrap.dedent(as_yaml(entries)), indent)
    return f"{text[: heading.start()]}{heading[0].replace(heading[1] or '', '', 1)}\n{block}{rest}"


def _replace(path: Path, text: str, expected: Sections) -> None:
    """Only if the new text means exactly what was intended, and all at once."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_text(text, encoding="utf-8")
        try:
            is_right = Document(draft).value == expected
        except BadFile:
            is_right = False
        if not is_right:
            raise BadFile(
                f"{path}: its layout cannot be added to; leave out --output and paste the entries in"
            )
        shutil.copymode(path, draft)
        draft.replace(path)


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _as_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"
