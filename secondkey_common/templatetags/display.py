"""Times, durations and statuses, said the same way on every page."""

from datetime import datetime

from django import template
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString

register = template.Library()

# For each status of a call, its words and its colour.
STATUSES = {
    "queued": ("Queued", "info"),
    "pending_approval": ("Held", "warn"),
    "running": ("Running", "info"),
    "unknown": ("Outcome unknown", "odd"),
    "succeeded": ("Succeeded", "good"),
    "failed": ("Failed", "bad"),
    "invalid": ("Invalid", "plain"),
    "denied": ("Denied", "bad"),
    "rejected": ("Rejected", "bad"),
    "expired": ("Expired", "plain"),
    "stale": ("Stale", "plain"),
    "cancelled": ("Cancelled", "plain"),
    "unreported": ("Unreported", "plain"),
}


@register.filter
def status(name: str) -> SafeString:
    words, tone = STATUSES.get(name, (name, "plain"))
    return format_html('<span class="badge status {}">{}</span>', tone, words)


@register.filter
def when(moment: datetime | str | None, style: str = "full") -> str:
    """A moment in the reader's zone: `full`, `clock`, or `ago` and `left`, which the browser keeps fresh."""
    if not moment:
        return ""
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    text = timezone.localtime(moment).strftime("%H:%M:%S" if style == "clock" else "%b %d, %Y, %H:%M:%S %Z")
    return format_html('<time datetime="{}" data-style="{}">{}</time>', moment.isoformat(), style, text)


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 59.95:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    minutes, rest = divmod(round(seconds), 60)
    parts = [(minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "min"), (rest, "s")]
    first = next(index for index, (amount, _) in enumerate(parts) if amount)
    return " ".join(f"{amount} {unit}" for amount, unit in parts[first : first + 2] if amount)


@register.filter
def milliseconds(amount: float | None) -> str:
    return "" if amount is None or isinstance(amount, str) else duration(amount / 1000)


@register.filter
def pairs(mapping: dict[str, object] | None) -> list[tuple[str, object]]:
    """In a template, `mapping.items` would give the value of a key that is named "items"."""
    return list((mapping or {}).items())
