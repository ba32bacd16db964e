"""The reference of the REST API, from its OpenAPI document."""

from collections import Counter

from ninja.openapi.schema import get_schema

from dispatch.api.requests import Addressed
from docs.generate.markdown import code, lead_and_rest, link_to, page_of, table
from secondkey.api import api
from secondkey_common.prose import unwrapped

# For each tag, the models that get a table, and its heading. The others are spelt out in their route's row.
TABLES = {
    "Calls": {"CallRequest": "Proposing a call", "CallObject": "The call object"},
    "Turns": {"TurnRequest": "Sending a turn", "TurnObject": "The turn object"},
    "Plans": {"PlanRequest": "Proposing a plan", "PlanObject": "The plan object"},
    "Runs": {"RunChanges": "Changing a run", "RunObject": "The run object"},
    "Connections": {"Confirmation": "Confirming"},
    "Approvals": {"Item": "A call's item", "PlanItem": "A plan's item", "Approve": "Approving"},
    "Audit": {"CallRecord": "A call's record"},
}
IN_A_TABLE = {name for models in TABLES.values() for name in models}
SHARED = Addressed.model_fields  # inherited, so they would otherwise come before a request's own
SERVED = """
A running gateway serves this reference at `/api/v1/docs`, with every field's type. Below, a `?` after a field
means that it is optional.
"""


def page():
    document = get_schema(api, path_prefix="/")
    models = document["components"]["schemas"]
    routes = [
        {**route, "line": f"{method.upper()} {path}"}
        for path, methods in document["paths"].items()
        for method, route in methods.items()
    ]
    blocks, said = [unwrapped(document["info"]["description"]), SERVED], {}
    for tag in document["tags"]:
        own = [route for route in routes if tag["name"] in route["tags"]]
        blocks += [f"## {tag['name']}", unwrapped(tag["description"])]
        blocks += [table(("Route", "Does"), [_route(route, models) for route in own]), _parameters(own, said)]
        answers = {
            each.get("title"): each for route in own if (each := _model(route["responses"][200], models))
        }
        for name, heading in TABLES.get(tag["name"], {}).items():
            blocks += _section(heading, (answers | models)[name], said)
    return page_of("REST API", *blocks)


def _model(part, models):
    schema = part.get("content", {}).get("application/json", {}).get("schema", {})
    return models.get(schema.get("$ref", "").rpartition("/")[2], schema)


def _query(route):
    return [each for each in route["parameters"] if each["in"] == "query"]


def _route(route, models):
    query = "&".join(f"{each['name']}=" for each in _query(route))
    does = unwrapped(route["description"])
    for verb, part in (("Takes", route.get("requestBody", {})), ("Answers", route["responses"][200])):
        model = _model(part, models)
        if "properties" in model and model["title"] not in IN_A_TABLE:
            names = (f'"{name}"' + "?" * (name not in model["required"]) for name in model["properties"])
            does += f" {verb} `{{{', '.join(names)}}}`."
    return code(f"{route['line']}?{query}".rstrip("?")), does


def _parameters(routes, said):
    """Each is explained where it first appears."""
    described = [each for route in routes for each in _query(route) if "description" in each]
    rows = {(code(each["name"]), _meaning(each["schema"])): None for each in described}
    new = [row for row in rows if row not in said]
    said |= rows
    return table(("Parameter", "Meaning"), new) if new else ""


def _section(heading, model, said):
    """Fields with one meaning share a row. So do several that one earlier table has explained."""
    fields = model["properties"]
    is_request = model.get("additionalProperties") is False
    required = model.get("required", ()) if is_request else ()
    meanings = {name: "**Required.** " * (name in required) + _meaning(each) for name, each in fields.items()}
    firsts = {name: said.setdefault((name, meaning), heading) for name, meaning in meanings.items()}
    repeats, rows = Counter(firsts.values()), {}
    for name in sorted(fields, key=lambda name: (name not in required, is_request and name in SHARED)):
        first = firsts[name]
        meaning = f"As in {link_to(first)}." if first != heading and repeats[first] > 2 else meanings[name]
        rows.setdefault(meaning, []).append(name)
    lead, rest = lead_and_rest(model["description"])
    listed = table(("Field", "Meaning"), [(code(*names), meaning) for meaning, names in rows.items()])
    notes = [lead_and_rest(each["description"])[1] for each in fields.values()]
    return [f"### {heading}", lead, listed, rest, *notes]


def _meaning(field):
    meaning = lead_and_rest(field["description"])[0]
    if choices := field.get("anyOf", [field])[0].get("enum"):
        meaning += f" One of {code(*choices)}."
    return meaning + (f" The default is `{field['default']}`." if choices and "default" in field else "")
