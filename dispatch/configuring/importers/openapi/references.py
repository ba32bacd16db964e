"""A description's values, with each $ref followed wherever it stands. Nothing is ever fetched."""

from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable

from dispatch.catalog.problems import BadFile, some
from dispatch.configuring.loading.reading import Document

Json = dict[str, Any]


class Unconvertible(Exception):
    """Says why an operation, or a part of one, cannot be a tool."""


class References:
    def __init__(self, path: Path, root: Json) -> None:
        self.root, self._uri = root, path.resolve().as_uri()
        # A description is someone else's text, and must not copy any file that it likes into a prompt.
        self._folders = {path.resolve().parent} | {Path.cwd().resolve()} - {Path.home(), Path("/")}
        registry: Registry[Any] = Registry(retrieve=cache(self._retrieve))  # type: ignore[call-arg]
        self._resolver = registry.with_resource(self._uri, Resource.opaque(root)).resolver(self._uri)
        self._targets: dict[str, Any] = {}

    def target(self, reference: str) -> Any:
        if reference not in self._targets:
            try:
                self._targets[reference] = self._resolver.lookup(reference).contents
            except (Unresolvable, TypeError, ValueError) as error:
                cause: BaseException = error
                while cause.__cause__:
                    cause = cause.__cause__
                why = cause if isinstance(cause, Unconvertible | BadFile) else "there is nothing there"
                shown = reference.removeprefix(self._uri.rpartition("/")[0] + "/")
                raise Unconvertible(f"it refers to {shown}: {why}") from None
        return self._targets[reference]

    def followed(self, part: Any) -> Any:
        """`part`, or what it refers to, with whatever stands beside the reference."""
        seen: list[str] = []
        while isinstance(part, dict) and isinstance(reference := part.get("$ref"), str):
            if reference in seen:
                raise Unconvertible(f"references form a circle: {some(seen)}")
            seen.append(reference)
            beside, part = (
                {key: value for key, value in part.items() if key != "$ref"},
                self.target(reference),
            )
            part = part | beside if beside and isinstance(part, dict) else part
        return part

    def at(self, part: Any, *keys: str) -> Any:
        """None if it is not there."""
        for key in keys:
            part = part.get(key) if isinstance(part := self.followed(part), dict) else None
        return self.followed(part)

    def entries(self, part: Any, *keys: str) -> Json:
        return {name: self.followed(each) for name, each in (self.at(part, *keys) or {}).items()}

    def text(self, part: Any, *keys: str) -> str:
        """Prose is not worth failing for."""
        try:
            value = self.at(part, *keys)
        except Unconvertible:
            return ""
        return str(value).strip() if isinstance(value, str | int) else ""

    def _retrieve(self, uri: str) -> Resource[Any]:
        address = urlsplit(uri)
        if address.scheme != "file" or address.netloc:
            raise Unconvertible("nothing is fetched, so save it beside the description and refer to that")
        path = Path(unquote(address.path)).resolve()
        if not any(path.is_relative_to(folder) for folder in self._folders):
            raise Unconvertible(
                "it is outside the description's folder; import from a folder that holds both"
            )
        return Resource.opaque(self._made_absolute(Document(path, has_expressions=False).value, uri))

    def _made_absolute(self, value: Any, base: str) -> Any:
        if isinstance(value, list):
            return [self._made_absolute(each, base) for each in value]
        if not isinstance(value, dict):
            return value
        return {
            key: urljoin(base, each).removeprefix(self._uri) or "#"
            if key == "$ref" and isinstance(each, str)
            else self._made_absolute(each, base)
            for key, each in value.items()
        }
