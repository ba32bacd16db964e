from typing import Any

from django import template

from audit import marks
from audit.models import write_json

register = template.Library()
register.filter("deed", marks.describe)


@register.filter
def brief(value: Any, length: int = 120) -> str:
    """A JSON value on one line of a list, marked where it is cut."""
    if isinstance(value, dict):
        text = ", ".join(f"{name}: {write_json(part)}" for name, part in value.items())
    else:
        text = write_json(value)
    return text if len(text) <= length else text[: length - 1] + "…"
