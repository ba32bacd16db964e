"""The files that a run's earlier calls returned, for the interpreter's working folder."""

import base64
import mimetypes
from collections.abc import Iterator
from pathlib import PurePosixPath

from dispatch.catalog.kind import Failure, Invocation
from dispatch.kinds.results import Result
from dispatch.models import Call
from dispatch.policy.endings import Status
from dispatch.values.paths import shorten

MOST_CALLS = 200
MOST_NAMED = 20


def earlier_files(invocation: Invocation, names: list[str]) -> dict[str, str] | Failure:
    """In base64. Each is the latest of its name when the call was proposed, so waiting does not change it."""
    proposed_at = Call.objects.filter(id=invocation.call_id).values("created_at")
    earlier = Call.objects.filter(
        run_id=invocation.run_id, status=Status.SUCCEEDED, changed_at__lte=proposed_at
    )
    found: dict[str, str] = {}
    others: dict[str, None] = {}
    for tool, stored in (
        earlier.order_by("-changed_at").values_list("tool", "result")[:MOST_CALLS].iterator(5)
    ):
        for name, data in _files_of(tool, Result.from_json(stored)) if stored else ():
            others[name] = None
            if name in names:
                found.setdefault(name, data)
        if found.keys() == set(names):
            return found
    missing = next(name for name in names if name not in found)
    known = f"It has: {', '.join(list(others)[:MOST_NAMED])}." if others else "It has none."
    message = f"This run has no file named {shorten(missing)}. {known}"
    return Failure("tool", "no_such_file", message, no_effect=True)


def _files_of(tool: str, result: Result) -> Iterator[tuple[str, str]]:
    for number, each in enumerate(result.attachments, 1):
        ending = mimetypes.guess_extension(each["media_type"]) or ""
        yield _inside(each["name"]) or f"{tool}{f'-{number}' * (number > 1)}{ending}", each["data"]
    # The interpreter gives short texts in its result.
    listed = result.data.get("files") if isinstance(result.data, dict) else None
    for each in listed if isinstance(listed, list) else ():
        if (
            isinstance(each, dict)
            and isinstance(each.get("text"), str)
            and (name := _inside(each.get("name")))
        ):
            yield name, base64.b64encode(each["text"].encode()).decode()


def _inside(name: object) -> str:
    """A tool chose the name, so it may not lead out of the working folder."""
    path = PurePosixPath(name if isinstance(name, str) else "")
    is_plain = not path.is_absolute() and ".." not in path.parts and ":" not in str(path)
    return "" if path.name in ("", "..") else str(path) if is_plain else path.name
