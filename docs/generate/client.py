"""The reference of the Python client, from its signatures and docstrings."""

import inspect
from typing import Unpack, get_args, get_origin

import secondkey_client
from secondkey_client import AsyncSecondkey, Secondkey, errors, operations

from docs.generate.markdown import code, page_of, strings_under_fields, table
from secondkey_common.prose import unwrapped

LEAD = "The package `secondkey_client`. [The guide](../guides/python-client.md) has an agent loop."
SEE_ALSO = """
`Call`, `Turn` and `Plan` follow the API's [call](api.md#the-call-object), [turn](api.md#the-turn-object) and
[plan](api.md#the-plan-object) objects. See also [formats](formats.md), [plans](../concepts/plans.md),
[a run's task](../concepts/vouching.md#the-task) and [external tools](../guides/external-tools.md).
"""


def page():
    methods = {
        name: each
        for name, each in (vars(operations.Operations) | vars(Secondkey)).items()
        if inspect.isfunction(each) and not name.startswith("_")
    }
    blocks = [LEAD, "## The client", f"```python\n{_signature('Secondkey', Secondkey.__init__)}\n```"]
    blocks += [unwrapped(Secondkey.__doc__), _options(operations.Settings, "Setting")]
    blocks += [f"`AsyncSecondkey` is {unwrapped(AsyncSecondkey.__doc__)}"]
    rows = [
        (code(_signature(name, each)), _returns(each), _one_line(each.__doc__))
        for name, each in methods.items()
    ]
    blocks += ["## Methods", table(("Method", "Returns", "Does"), rows), SEE_ALSO]
    for options in dict.fromkeys(filter(None, map(_options_of, methods.values()))):
        names = [code(name) for name, each in methods.items() if _options_of(each) is options]
        blocks += [f"### Options of {' and '.join(names)}", _options(options, "Option")]
    raised = [
        each
        for name, each in vars(errors).items()
        if name in secondkey_client.__all__ and issubclass(each, Exception)
    ]
    rows = [(code(each.__name__), _one_line(each.__doc__)) for each in raised]
    blocks += ["## Exceptions", unwrapped(errors.__doc__), table(("Exception", "Means"), rows)]
    return page_of("Python client", *blocks)


def _signature(name, function):
    """With no types, which an editor shows."""
    parameters = [
        each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()
    ]
    return f"{name}{inspect.Signature(parameters[1:])}".replace("'", '"')


def _returns(function):
    returned = function.__annotations__["return"]
    name = getattr(returned, "__name__", "")
    return {"": "", "Self": "a client", "Callable": "a decorator"}.get(name, code(name))


def _options_of(function):
    options = function.__annotations__.get("options")
    return get_args(options)[0] if get_origin(options) is Unpack else None


def _options(options, noun):
    described = strings_under_fields(options)
    return table((noun, "Meaning"), [(code(name), described[name]) for name in options.__annotations__])


def _one_line(text):
    return " ".join(text.split())
