"""Fitting a file's values to their models, and saying in the file's terms what does not fit."""

from collections.abc import Iterator
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from dispatch.catalog.problems import Place, Problem, nearest, some

Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "string_type": "must be text; put '...' around it",
    "list_type": "must be a list, like [a, b]",
    "dict_type": "must be a mapping of keys to values",
    "model_type": "must be a mapping of keys to values",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
    "int_parsing": "must be a whole number, with no separators or units",
    "int_from_float": "must be a whole number",
    "float_parsing": "must be a number, with no separators or units",
    "too_short": "may not be empty",
}
_WRONG_BRANCH = ("literal_error", "string_type", "model_type", "dict_type", "list_type")
_BLANK = "has no value; give it one or remove the key"


def fit(value: Any, model: type[Model]) -> Model | list[Problem]:
    if not isinstance(value, dict):
        return [Problem((), f"the file must be a mapping, with keys such as {some(model.model_fields, 3)}")]
    # A section whose entries are all commented out is as good as absent.
    value = {key: item for key, item in value.items() if item is not None or key not in model.model_fields}
    try:
        fitted = model.model_validate(value)
    except ValidationError as error:
        return _problems(error.errors(), value, model)
    return list(_blanks(fitted)) or fitted


def sections(value: Any, place: Place = ()) -> Iterator[tuple[Place, BaseModel]]:
    """Every section at or under `value` that the file set."""
    if isinstance(value, BaseModel):
        yield place, value
        for name in sorted(value.model_fields_set):
            yield from sections(getattr(value, name), (*place, name))
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, BaseModel):
                yield from sections(item, (*place, key))


def secrets_named(config: BaseModel) -> Iterator[tuple[Place, str]]:
    """Each place that names a stored secret, and the name."""
    for place, section in sections(config):
        for key in ("secret", "client_cert"):
            if isinstance(name := getattr(section, key, None), str):
                yield (*place, key), name


def _blanks(fitted: BaseModel) -> Iterator[Problem]:
    """A blank `roles:` would otherwise widen a rule to every role."""
    for place, section in sections(fitted):
        for name in sorted(section.model_fields_set):
            if getattr(section, name) is None and type(section).model_fields[name].annotation is not Any:
                yield Problem((*place, name), _BLANK)


def _problems(errors: list[ErrorDetails], value: Any, model: type[BaseModel]) -> list[Problem]:
    placed = [(_place(error, value), error) for error in errors]
    specific = [place for place, error in placed if error["type"] not in _WRONG_BRANCH]
    meant = {
        (*place[:-1], nearest(str(place[-1]), _keys_at(place[:-1], model)))
        for place, error in placed
        if error["type"] == "extra_forbidden"
    }
    messages: dict[Place, list[str]] = {}
    for place, error in placed:
        # Each branch of a union complains. The one that got furthest is the one that was meant.
        if error["type"] in _WRONG_BRANCH and any(other[: len(place)] == place for other in specific):
            continue
        if error["type"] != "missing" or place not in meant:
            messages.setdefault(place, []).append(_message(place, error, model))
    return [Problem(place, ", or ".join(dict.fromkeys(texts))) for place, texts in messages.items()]


def _place(error: ErrorDetails, value: Any) -> Place:
    """The error's location without the names that pydantic gives to the branches of a union."""
    place: list[str | int] = []
    for part in error["loc"]:
        if (isinstance(value, dict) and part in value) or (isinstance(value, list) and isinstance(part, int)):
            place.append(part)
            value = value[part]  # type: ignore[index]
    return (*place, error["loc"][-1]) if error["type"] == "missing" else tuple(place)


def _message(place: Place, error: ErrorDetails, model: type[BaseModel]) -> str:
    if error["type"] == "extra_forbidden":
        keys = _keys_at(place[:-1], model)
        near = nearest(str(place[-1]), keys)
        return f"unknown key; did you mean {near}?" if near else f"unknown key; use one of {', '.join(keys)}"
    if error["type"] == "missing":
        return "is required"
    if error["input"] is None:
        return _BLANK
    text = error["msg"].removeprefix("Value error, ")
    return _EXPECTED.get(error["type"]) or text.replace("Input should", "must").replace(
        "String should", "must"
    )


def _keys_at(place: Place, model: type[BaseModel]) -> list[str]:
    options = _options(model)
    for part in place:
        options = [inner for option in options for inner in _options(_type_under(option, part))]
    return [name for option in options for name in getattr(option, "model_fields", ())]


def _type_under(annotation: Any, part: str | int) -> Any:
    if get_origin(annotation) in (dict, list):
        return get_args(annotation)[-1]
    field = getattr(annotation, "model_fields", {}).get(part)
    return field and field.annotation


def _options(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _options(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [option for argument in get_args(annotation) for option in _options(argument)]
    return [annotation]
