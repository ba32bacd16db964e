"""Making a result's markup inert, so that a chat window that shows it loads nothing and hides nothing."""

import re
from typing import Any

_CHANGES = [
    (re.compile(r"<(?=[A-Za-z/!?])"), "&lt;"),
    (re.compile(r"\](?=[(:])"), "] "),  # Markdown's links, images and link definitions
    (re.compile(r":(?=\\?/\\?/)"), "[:]"),
    (re.compile(r"\b(javascript|vbscript|mailto|data):(?=\S)", re.IGNORECASE), r"\1[:]"),
    (re.compile(r"\b(www)\.", re.IGNORECASE), r"\1[.]"),
]
# Direction controls, zero-width spaces and tag characters: text that a model reads and a person does not see.
_INVISIBLE = re.compile("[\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]")


def neutralize(value: Any) -> Any:
    if isinstance(value, dict):
        return {neutralize(key): neutralize(child) for key, child in value.items()}
    if isinstance(value, list):
        return [neutralize(child) for child in value]
    if not isinstance(value, str):
        return value
    value = _INVISIBLE.sub(lambda found: f"U+{ord(found[0]):04X} ", value)
    for pattern, replacement in _CHANGES:
        value = pattern.sub(replacement, value)
    return value
