"""Adding imported entries to a configuration file, leaving all that it already says as it is."""

import io
import json
import re
import shutil
import tempfile
import textwrap
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from dispatch.config.problems import BadFile
from dispatch.config.reading import Document, read_text

Sections = dict[str, Any]


def as_yaml(value: Any) -> str:
    yaml = YAML()
    yaml.width = 10_000  # an expression reads best on one line
    yaml.indent(mapping=2, sequence=4, offset=2)
    text = io.StringIO()
    yaml.dump(json.loads(json.dumps(value)), text)  # a copy, since shared parts would become anchors
    return text.getvalue()


def create(path: Path, config: Sections) -> None:
    with path.open("x", encoding="utf-8") as file:
        file.write(_as_json(config) if _is_json(path) else as_yaml(config))


def add_entries(path: Path, sections: dict[str, Sections]) -> dict[str, list[str]]:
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
    if expected != existing:
        _replace(path, _as_json(expected) if _is_json(path) else text, expected)
    return kept


def _inserted(text: str, key: str, entries: Sections) -> str:
    heading = re.search(rf"^{key}:[ ]*(\{{\}})?[ ]*(#.*)?$", text, re.MULTILINE)
    if not heading:
        return f"{text.rstrip()}\n\n{as_yaml({key: entries})}"
    rest = text[heading.end() :]
    first_entry = re.search(r"^( *)[^#\s]", rest, re.MULTILINE)
    block = textwrap.indent(as_yaml(entries), (first_entry and first_entry[1]) or "  ")
    return f"{text[: heading.start()]}{heading[0].replace('{}', '', bool(heading[1]))}\n{block}{rest}"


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
