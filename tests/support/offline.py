"""Catalogs that are never stored or run, for testing what only reads them."""

import json

from dispatch.catalog.in_force import Catalog
from dispatch.catalog.schema.document import Bundle, Config
from tests.support.needs import outside_data


def catalog_of(tools, **sections):
    """Tools are mock reads unless they say otherwise."""
    entries = {name: {"effect": "read", "mock": {}, **entry} for name, entry in tools.items()}
    return Catalog(Bundle(config=Config.model_validate({"version": 1, "tools": entries, **sections})))


def tool_of(**entry):
    return catalog_of({"lookup": entry}).tools["lookup"]


def outside_lines(name):
    return [json.loads(line) for line in outside_data(name).read_text().splitlines()]
