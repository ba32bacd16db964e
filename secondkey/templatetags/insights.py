"""Figures on the insights pages."""

from django import template
from django.utils.html import format_html

register = template.Library()

OUTCOME_TONES = {"allow": "good", "hold": "warn", "deny": "bad"}


@register.filter
def grouped(number: float) -> str:
    return f"{number:,.0f}"


@register.filter
def percent(share: float | None) -> str:
    """Only all is 100%, and only none is 0%."""
    if share is None:
        return "\N{EN DASH}"
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"


@register.filter
def outcome(name: str) -> str:
    return format_html('<span class="badge {}">{}</span>', OUTCOME_TONES.get(name, "plain"), name)
