from django import template
from django.utils.safestring import SafeString

from approvals.diffs import Line
from audit.templatetags.inert import draw

register = template.Library()


@register.filter
def diff_line(line: Line) -> SafeString:
    """A line through the inert renderer, with the words that changed stressed."""
    if line.stress is None:
        return SafeString(draw(line.text))
    start, end = line.stress
    head, middle, tail = line.text[:start], line.text[start:end], line.text[end:]
    stressed = draw(middle, starts=not head, ends=not tail)
    return SafeString(f"{draw(head, ends=False)}<mark>{stressed}</mark>{draw(tail, starts=False)}")


@register.filter
def listing(value: object) -> list[Line]:
    kinds = {"+": "added", "-": "removed"}
    lines = value.split("\n") if isinstance(value, str) else []
    return [Line(kinds.get(text[:1], "same"), number, text) for number, text in enumerate(lines, 1)]
