"""`include:` gathers several files into one configuration, which remembers where each entry came from."""

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from dispatch.catalog.problems import BadFile, Place, Problem, spelled
from dispatch.configuring.loading.reading import Document

MAX_FILES = 1000
# The sections that many files may add to. Any other key may be in only one.
MAPPINGS: set[Place] = {
    *((), ("credentials",), ("tools",), ("mcp_servers",), ("prices",), ("toolsets",)),
    *(("notifications",), ("notifications", "channels"), ("notifications", "webhooks")),
}
LISTS: set[Place] = {("rules",), ("budgets",), ("rate_limits",), ("roles",), ("trusted_values",)}


class Gathered:
    def __init__(self, root: Document) -> None:
        self.root, self.value = root, root.value
        # For a place in the whole: the file that gave it, and its place there.
        self._origins: dict[Place, tuple[Document, Place]] = {}
        self._named: dict[Place, tuple[Document, Place]] = {}
        if isinstance(root.value, dict) and "include" in root.value:
            self.value, faults = {}, list[str]()
            for document in _with_included(root, {root.path.resolve()}):
                own = {key: item for key, item in document.value.items() if key != "include"}
                if document is not root and own.get("version") == 1:
                    del own["version"]
                faults += self._merge(self.value, own, (), document)
            if faults:
                raise BadFile(*faults)

    def folder_of(self, place: Place) -> Path:
        """What the paths in that entry are relative to."""
        return self._origin(place)[0].path.parent

    def describe(self, problems: Iterable[Problem]) -> list[str]:
        by_file: dict[Document, list[Problem]] = {self.root: []}
        for problem in problems:
            document, place = self._origin(problem.place)
            by_file.setdefault(document, []).append(Problem(place, problem.message, problem.is_warning))
        return [line for document, some in by_file.items() for line in document.describe(some)]

    def _origin(self, place: Place) -> tuple[Document, Place]:
        for length in range(len(place), 0, -1):
            if found := self._origins.get(place[:length]):
                return found[0], (*found[1], *place[length:])
        return self.root, place

    def _merge(self, whole: dict[str, Any], part: dict[str, Any], at: Place, file: Document) -> Iterator[str]:
        for key, item in part.items():
            place = (*at, key)
            is_shared = place in MAPPINGS or place in LISTS
            if is_shared and item is None:
                continue
            first = self._origins.setdefault(place, (file, place))
            if place in MAPPINGS and isinstance(item, dict):
                yield from self._merge(whole.setdefault(key, {}), item, place, file)
            elif place in LISTS and isinstance(item, list):
                yield from self._extend(whole.setdefault(key, []), item, place, file)
            elif is_shared:
                form = "a list, like [a, b]" if place in LISTS else "a mapping of keys to values"
                yield from file.describe([Problem(place, f"must be {form}")])
            elif key in whole:
                yield _twice(spelled(place), first, (file, place))
            else:
                whole[key] = item

    def _extend(self, whole: list[Any], part: list[Any], at: Place, file: Document) -> Iterator[str]:
        for index, item in enumerate(part):
            here = self._origins[*at, len(whole)] = file, (*at, index)
            whole.append(item)
            if isinstance(item, dict) and isinstance(name := item.get("name"), str):
                first = self._named.setdefault((*at, name), here)
                if first[0] is not file:
                    yield _twice(f"{at[0]}: {name}", first, here)


def _twice(what: str, first: tuple[Document, Place], second: tuple[Document, Place]) -> str:
    return f"{second[0].where(second[1])}: {what} is also defined at {first[0].where(first[1])}"


def _with_included(root: Document, seen: set[Path]) -> list[Document]:
    """Each file once, however many patterns match it."""
    documents = [root]
    for document in documents:
        for path in _matches(document):
            if (real := path.resolve()) in seen:
                continue
            seen.add(real)
            if len(seen) > MAX_FILES:
                raise BadFile(f"{root.path}: it includes more than {MAX_FILES:,} files")
            documents.append(included := Document(path))
            included.value = {} if included.value is None else included.value
            if not isinstance(included.value, dict):
                raise BadFile(
                    f"{path}:1: an included file must be a mapping, with keys such as tools and rules"
                )
    return documents


def _matches(document: Document) -> Iterator[Path]:
    patterns, folder = document.value.get("include") or [], document.path.parent
    if not isinstance(patterns, list) or not all(isinstance(each, str) for each in patterns):
        raise BadFile(*document.describe([Problem(("include",), "must be a list, like [teams/*.yaml]")]))
    for index, pattern in enumerate(patterns):
        names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 - it skips hidden files
        if not (found := [folder / name for name in sorted(names) if not (folder / name).is_dir()]):
            # A slip here would silently drop a team's rules.
            raise BadFile(*document.describe([Problem(("include", index), f"no file matches {pattern}")]))
        yield from found
