"""The OpenAPI document. Its descriptions are also docs/reference/api.md, so their links start from there."""

from types import ModuleType
from typing import Any

from ninja import NinjaAPI

from secondkey_common.prose import unlinked, unwrapped


class DocumentedAPI(NinjaAPI):
    def get_openapi_schema(self, **options: Any) -> Any:
        return _for_the_page(super().get_openapi_schema(**options))


def tag_of(module: ModuleType) -> dict[str, str]:
    return {"name": module.router.tags[0], "description": module.DESCRIPTION}


def _for_the_page(value: Any, key: object = None) -> Any:
    """The server has no manual to link to, and Swagger UI would break a paragraph at each line's end."""
    if isinstance(value, dict):
        return {name: _for_the_page(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [_for_the_page(each) for each in value]
    return unlinked(unwrapped(value)) if key == "description" and isinstance(value, str) else value
