"""A request's body as bytes. The same value always gives the same ones."""

import base64
import hashlib
import re
from collections.abc import Iterator
from mimetypes import MimeTypes
from typing import Any
from urllib.parse import quote, urlencode

from urllib3 import encode_multipart_formdata

from dispatch.catalog.schema.http import HttpConfig, Style
from dispatch.kinds.http.styles import apart, as_json, as_text, pairs, pairs_of
from dispatch.kinds.previews import Declined

CONTENT_TYPES = {
    "json": "application/json",
    "form": "application/x-www-form-urlencoded",
    "multipart": "multipart/form-data",
    "raw": "application/octet-stream",
}
MEDIA_TYPE = r"^[A-Za-z0-9_.+-]+/[A-Za-z0-9_.+-]+$"

# A field's name, and its text or its file's name, content and type.
Part = tuple[str, str | tuple[Any, str | bytes, str]]


def encode(body: Any, http: HttpConfig) -> tuple[bytes, dict[str, str]]:
    """Also any header that depends on those bytes."""
    if body is None:
        return b"", {}
    if http.encoding == "json":
        return as_json(body).encode(), {}
    if http.encoding == "raw":
        return _content("the body", body) if isinstance(body, dict) else as_text(body).encode(), {}
    if not isinstance(body, dict):
        raise Declined("tool", "tool_error", "The tool's `body` must give a map, to be sent as a form.")
    styles = http.styles_in("body")
    if http.encoding == "form":
        return urlencode(pairs_of(body, styles, repeat_lists=False), quote_via=quote).encode(), {}
    # Some services stop reading at the first file.
    names = sorted(body, key=lambda name: (name in styles and styles[name].style == "file", name))
    parts = apart({name: _parts(name, body[name], styles.get(name)) for name in names})
    boundary = hashlib.sha256(as_json(body).encode()).hexdigest()  # so no part can hold it
    encoded, content_type = encode_multipart_formdata(parts, boundary)
    return encoded, {"Content-Type": content_type}


def _parts(name: str, value: Any, style: Style | None) -> Iterator[Part]:
    media_type = style.type if style else None
    if style and style.style != "file":
        media_type = media_type or ("application/json" if style.style == "json" else None)
        yield from (
            (key, (None, text, media_type) if media_type else text) for key, text in pairs(name, value, style)
        )
        return
    for item in value if isinstance(value, list) else [value]:
        if style and isinstance(item, dict) and item.keys() & {"text", "base64"}:
            file_name = str(item.get("name") or name)
            yield name, (file_name, _content(name, item), _type_of(item, file_name, media_type))
        elif isinstance(item, dict | list):
            yield name, (None, as_json(item), "application/json")
        elif item is not None:
            yield name, as_text(item)


def _content(name: str, file: dict[str, Any]) -> bytes:
    text, encoded = file.get("text"), file.get("base64")
    try:
        if isinstance(text, str) and encoded is None:
            return text.encode()
        if isinstance(encoded, str) and text is None:
            return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise Declined("model", "invalid_arguments", f"The `base64` of {name} is not valid base64.") from None
    raise Declined("model", "invalid_arguments", f"Give {name} either `text` or `base64`.")


def _type_of(file: dict[str, Any], file_name: str, declared: str | None) -> str:
    given = file.get("type")
    if given is not None and not re.fullmatch(MEDIA_TYPE, str(given)):
        raise Declined("model", "invalid_arguments", "A file's `type` must look like image/png.")
    return given or declared or _BUILT_IN.guess_type(file_name)[0] or CONTENT_TYPES["raw"]


_BUILT_IN = MimeTypes()  # and not this machine's list, which another worker may not share
