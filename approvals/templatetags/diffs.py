import re

from django import template
from django.utils.safestring import SafeString

from approvals.diffs import Line
from approvals.mail import rendered
from secondkey_common.templatetags.inert import draw, inert, inert_json

register = template.Library()


@register.filter
def diff_line(line: Line) -> SafeString:
    """A line through the inert renderer, with the words that changed stressed."""
    text = line.text.removesuffix("\r")
    return SafeString(draw(text, line.stress) + '<span class="return"></span>' * (text != line.text))


@register.filter
def fact(value: object) -> SafeString:
    return inert(value) if value and isinstance(value, str) else inert_json(value)


@register.filter
def mail(source: str) -> SafeString:
    return SafeString(rendered(source))


@register.filter
def listing(value: object) -> list[Line]:
    kinds = {"+": "added", "-": "removed"}
    lines = value.split("\n") if isinstance(value, str) else []
    return [Line(kinds.get(text[:1], "same"), number, text) for number, text in enumerate(lines, 1)]


@register.filter
def cell(value: object) -> SafeString:
    """A table's cell. Text keeps its quotes, so that none passes for NULL, unless it is a plain number."""
    if value is None or (isinstance(value, str) and re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", value)):
        return SafeString(f'<span class="json"><span class="literal">{value or "NULL"}</span></span>')
    return inert_json(value)
