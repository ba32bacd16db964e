"""Working out a write's inspection: which GET describes it, and what the write will do to that."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from dispatch.configuring.importers.openapi.bodies import JSON_PATCH
from dispatch.configuring.importers.openapi.description import PARAMETER, Operation, outline
from dispatch.configuring.importers.openapi.effects import acting_word
from dispatch.configuring.importers.openapi.headlines import headline, is_verb, singular
from dispatch.configuring.importers.openapi.references import Json, Unconvertible
from dispatch.configuring.importers.openapi.requests import RequestBuilder, placeholder, quoted, reading
from dispatch.configuring.importers.openapi.schemas import fields_of

LIST_FIELDS = {"data", "items", "results", "value", "entries"}
# These shape the answer, and are no part of what is stored.
NOT_OF_THE_RESOURCE = ("expand",)
TRIAL_PARAMETERS = ("dryrun", "dry_run", "dry-run", "validateonly", "validate_only")

BaseUrl = Callable[[Operation], str]


@dataclass(frozen=True)
class Pairing:
    change: str  # update, replace, delete, create or act
    own: Operation | None = None  # the GET of what it changes
    above: Operation | None = None  # or else the GET of the item that its path is under
    made: Operation | None = None  # the GET of what it creates


class Reads:
    """A description's GETs that can serve as inspections, which run before any approval."""

    def __init__(self, operations: Iterable[Operation]) -> None:
        self._operations = list(operations)
        self._by_path: dict[str, list[Operation]] = {}
        for each in sorted(self._operations, key=lambda each: each.route != each.path):
            if each.method == "GET" and not acting_word(each):
                self._by_path.setdefault(_bare(each.path), []).append(each)

    def pair(self, write: Operation) -> Pairing:
        path, last = _bare(write.path), _bare(write.path).rpartition("/")[2]
        own, made = self._at(path, write), self._at(f"{path}/{{}}", write)
        above = self._at(path[: path.rindex("{}") + 2], write) if "{}" in path and last != "{}" else None
        if write.method == "POST" and last != "{}":
            is_list = bool(made) or (_is_collection(own) if own else singular(last) != last)
            # A list is no inspection for an addition, since anyone else's addition would void the approval.
            if not is_verb(last) and (
                is_list or (write.answers_with("201") and not own and "{}" not in path)
            ):
                return Pairing("create", above=above, made=made)
            own = None if is_verb(last) else own
        if write.method in ("GET", "HEAD") or (write.method == "POST" and not own and last != "{}"):
            return Pairing("act", above=above)
        change = {"PUT": "replace", "DELETE": "delete"}.get(write.method, "update")
        return Pairing("act" if is_verb(last) and not own else change, own, None if own else above)

    def named_by(self, fields: Iterable[str], write: Operation) -> list[tuple[str, Operation]]:
        """The fields that are another item's id, as a refund's `charge` is, each with that item's GET."""
        found = []
        for field in fields:
            reads = [
                each
                for each in self._items.get(_stem(field), ())
                if self._at(_bare(each.path), write) is each
            ]
            if reads and _stem(field) != _folded(singular(_bare(write.path).rpartition("/")[2])):
                found.append((field, max(reads, key=lambda each: _nearness(each.path, write.path))))
        # What few operations name says more: a refund names its customer too.
        return sorted(found, key=lambda each: self._mentions[_stem(each[0])])

    @cached_property
    def _items(self) -> dict[str, list[Operation]]:
        items: dict[str, list[Operation]] = {}
        for path, reads in self._by_path.items():
            if path.endswith("/{}") and path.count("{}") == 1:
                items.setdefault(_folded(singular(path.split("/")[-2].lower())), []).extend(reads)
        return items

    @cached_property
    def _mentions(self) -> Counter[str]:
        mentions: Counter[str] = Counter()
        for each in self._operations:
            with suppress(Unconvertible, AttributeError, KeyError, TypeError):
                for content in each.refs.entries(each.entry, "requestBody", "content").values():
                    mentions.update(map(_stem, fields_of(content.get("schema"), each.refs)))
        return mentions

    def _at(self, path: str, write: Operation) -> Operation | None:
        """One that answers in JSON, and needs no parameter or credential that the write lacks."""
        for read in self._by_path.get(path, ()):
            with suppress(Unconvertible, AttributeError, KeyError, TypeError):
                needed = [each for each in read.parameters if each.get("required") and each["in"] != "path"]
                is_served = all(write.parameter(each["in"], each["name"]) for each in needed)
                if read.answer is not None and is_served and _takes_credential_of(write, read):
                    return read
        return None


def trial_parameter(write: Operation) -> Json | None:
    return next(filter(None, (write.parameter("query", name) for name in TRIAL_PARAMETERS)), None)


def inspection_for(request: RequestBuilder, pairing: Pairing, reads: Reads, base_of: BaseUrl) -> Json:
    write, own = request.operation, pairing.own
    inspection: Json = {}
    if read := own or pairing.above:
        inspection["url"] = base_of(read) + address_of(read, request, with_filters=pairing.change == "delete")
    elif pairing.change == "create" and (parents := _parents(request, reads, base_of)):
        inspection |= {"url": parents, "missing": "allow"}
    inspection["summary"] = headline(request, pairing.change)
    if own and write.answers_with("201") and pairing.change != "delete":
        inspection["missing"] = "allow"
    if own and (trial := _dry_run(write, own)):
        return inspection | trial
    preview = (
        _created(request, pairing)
        if pairing.change == "create"
        else _changed(request, pairing)
        if own
        else {}
    )
    return inspection | preview | ({"inferred": True} if preview else {})


def address_of(
    read: Operation, request: RequestBuilder, *, with_filters: bool = False, last: str = ""
) -> str:
    """The GET's path and query, from the write's arguments. `last` fills a parameter that they lack."""
    names = iter(
        [*(request.arguments["path"][key] for key in PARAMETER.findall(request.operation.path)), last]
    )
    path = PARAMETER.sub(lambda _: placeholder(next(names)), read.path)
    taken = {each["name"]: each.get("required") for each in read.parameters if each["in"] == "query"}
    pairs = [pair for key, pair in request.pairs.items() if taken.get(key) or (with_filters and key in taken)]
    return path + ("?" + "&".join(pairs) if pairs else "")


def _parents(request: RequestBuilder, reads: Reads, base_of: BaseUrl) -> list[str]:
    arguments = request.arguments["body"]
    ids = [key for key, name in arguments.items() if not request.schemas.shapes(request.properties[name])]
    named = sorted(
        reads.named_by(ids, request.operation), key=lambda each: arguments[each[0]] not in request.required
    )
    return [base_of(read) + PARAMETER.sub(placeholder(arguments[key]), read.path) for key, read in named]


def _dry_run(write: Operation, own: Operation) -> Json:
    """Only where the service says that it has one, and that a write answers with the resource."""
    parameter = trial_parameter(write)
    if not parameter or write.method == "DELETE" or not own.answer or write.answer != own.answer:
        return {}
    if write.refs.at(parameter, "schema", "type") != "boolean":
        return {}
    made = [name for name, each in fields_of(own.answer, own.refs).items() if own.refs.at(each, "readOnly")]
    volatile = [f"after.{name}" for name in made if re.fullmatch(r"[\w-]+", name)]
    return {"dry_run": {"query": {parameter["name"]: "true"}}} | ({"volatile": volatile} if volatile else {})


def _created(request: RequestBuilder, pairing: Pairing) -> Json:
    described = pairing.made.answer if pairing.made else request.operation.answer
    after = _as_stored(request, fields_of(described, request.operation.refs))
    return {"before": "null", "after": after} if after else {}


def _changed(request: RequestBuilder, pairing: Pairing) -> Json:
    assert pairing.own
    if pairing.change == "delete":
        return {"before": "resource"}
    if _is_json_patch(request) or (request.body and request.body.media_type == JSON_PATCH):
        return {"patch": request.body_expression}
    stored = fields_of(pairing.own.answer, pairing.own.refs)
    is_list = request.body and "array" in request.schemas.shapes(request.body.schema)
    if not (after := _as_stored(request, stored)) or (is_list and pairing.change != "replace"):
        return {}
    if pairing.change != "replace":
        return {"after": after}
    # What only the service sets, such as an id, would seem to be removed.
    keys = _renamed(request, stored)
    if not keys or stored.keys() <= keys.keys():
        return {"after": after, "replaces": True}
    entries = ", ".join(f"?{quoted(key)}: {reading(key, optional=True, of='resource')}" for key in keys)
    return {"before": f"resource == null ? dyn(null) : {{{entries}}}", "after": after, "replaces": True}


def _as_stored(request: RequestBuilder, stored: Json) -> str | None:
    """What is sent, under the names that the resource has for it."""
    return (
        request.map_of(keys)
        if (keys := _renamed(request, stored))
        else request.body_expression
        if not request.arguments["body"]
        else None
    )


def _renamed(request: RequestBuilder, stored: Json) -> dict[str, str]:
    names = {_folded(key): key for key in stored}
    return {
        key if key in stored else names.get(_folded(key), key): name
        for key, name in request.arguments["body"].items()
        if key not in NOT_OF_THE_RESOURCE
    }


def _takes_credential_of(write: Operation, read: Operation) -> bool:
    had, taken = ([set(option) for option in each.inherited("security") or ()] for each in (write, read))
    return not (had and taken) or any(wanted <= given for wanted in taken for given in had)


def _is_json_patch(request: RequestBuilder) -> bool:
    """Some services take one as plain JSON."""
    forms = request.schemas.forms(request.body and request.body.schema)
    items = (each for form in forms for each in request.schemas.forms(form.get("items")))
    return any({"op", "path"} <= each.get("properties", {}).keys() for each in items)


def _is_collection(read: Operation) -> bool:
    fields = fields_of(read.answer, read.refs)
    last = _folded(_bare(read.path).rpartition("/")[2])
    return not fields or any(name in LIST_FIELDS or _folded(name) == last for name in fields)


def _bare(path: str) -> str:
    return outline(path.removesuffix(".json"))


def _folded(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def _stem(field: str) -> str:
    return _folded(re.sub(r"[_-]s?id$|(?<=[a-z])(Id|ID|Sid)$", "", field))


def _nearness(path: str, other: str) -> tuple[int, int]:
    """How many segments two paths begin with, and then the shorter the better."""
    pairs = zip(segments := path.split("/"), other.split("/"), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))), -len(segments)
