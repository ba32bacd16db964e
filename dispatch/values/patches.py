"""What a patch makes of a JSON value."""

import re
from copy import deepcopy
from typing import Any

import jsonpatch

# Each could double the value.
MOST_COPIES = 4
# PayPal names an item by one of its fields, as in /units/@id=='a'/amount.
_SELECTOR = re.compile(r"/@(\w+)=='([^']*)'")


def merge_patch(target: Any, patch: Any) -> Any:
    """RFC 7396."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = merge_patch(merged.get(key), value)
    return merged


def touched(target: Any, patch: Any) -> Any:
    """The parts of the target that a merge patch names."""
    if isinstance(target, dict) and isinstance(patch, dict):
        return {key: touched(target[key], value) for key, value in patch.items() if key in target}
    return target


def json_patch(target: Any, operations: Any) -> Any:
    """RFC 6902. ValueError if it cannot be applied."""
    patched = deepcopy(target)
    try:
        if sum(each["op"] == "copy" for each in operations) > MOST_COPIES:
            raise ValueError("it has too many copies")
        for each in deepcopy(operations):
            while found := _SELECTOR.search(path := each["path"]):
                items = jsonpatch.JsonPointer(path[: found.start()]).resolve(patched)
                index = [item.get(found[1]) for item in items].index(found[2])
                each["path"] = f"{path[: found.start()]}/{index}{path[found.end() :]}"
            patched = jsonpatch.apply_patch(patched, [each], in_place=True)
    except (
        jsonpatch.JsonPatchException,
        jsonpatch.JsonPointerException,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise ValueError("it does not fit the value") from error
    return patched


def differing(before: Any, after: Any) -> tuple[Any, Any]:
    """Both, less the fields of maps that are the same in each."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return before, after
    old, new = dict(before), dict(after)
    for key in before.keys() & after.keys():
        if repr(before[key]) == repr(after[key]):  # where true is not 1
            del old[key], new[key]
        else:
            old[key], new[key] = differing(before[key], after[key])
    return old, new


def edited_text(text: Any, edits: list[Any]) -> str:
    """As MCP's reference file server edits: in order, each at its first match, with line ends made LF.

    ValueError if one has no exact match. A server may then match loosely, or refuse.
    """

    def lines(value: Any) -> str:
        if not isinstance(value, str):
            raise ValueError("it is not text")
        return value.replace("\r\n", "\n")

    result = lines(text)
    for edit in edits:
        if not isinstance(edit, dict) or (old := lines(edit.get("oldText"))) not in result:
            raise ValueError("it does not fit the text")
        result = result.replace(old, lines(edit.get("newText")), 1)
    return result
