"""Attachments: sent where a format has a place for them, and named where it has none."""

import base64
from collections import Counter
from dataclasses import dataclass

from dispatch.kinds.results import Result
from dispatch.values.strict import compact

PDF = "application/pdf"
IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF8": "image/gif",
    b"%PDF-": PDF,
}


@dataclass(frozen=True)
class Media:
    type: str
    data: str  # base64

    @property
    def url(self) -> str:
        return f"data:{self.type};base64,{self.data}"


def text_and_media(
    result: Result, accepted: tuple[str, ...] = (), room: Counter[str] | None = None
) -> tuple[str, list[Media]]:
    """`room`: how many more of `image` and `application` the message takes. It is counted down."""
    lines, media = [result.content], []
    for attachment in result.attachments:
        data = attachment["data"]
        found = _sniffed(data)
        family = found.partition("/")[0]
        if found in accepted and (room is None or room[family]):
            media.append(Media(found, data))
            if room is not None:
                room[family] -= 1
        else:
            size = len(data.rstrip("=")) * 3 // 4
            about = compact({"name": attachment["name"], "type": attachment["media_type"], "bytes": size})
            lines.append(f"[An attachment cannot be shown here: {about}]")
    return "\n\n".join(lines), media


def _sniffed(data: str) -> str:
    """The bytes decide, because a provider refuses the whole conversation over one mislabelled image."""
    start = base64.b64decode(data[:16])
    if start[:4] == b"RIFF" and start[8:] == b"WEBP":
        return "image/webp"
    return next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), "")
