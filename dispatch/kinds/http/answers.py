"""What an upstream's answer, or the lack of one, says about a call and its effect."""

import codecs
import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import responses

from dispatch.catalog.kind import Attachment, Failure, Kind, Success
from dispatch.values.redaction import Redactor
from dispatch.values.strict import parse_output, sanitize
from sandbox.egress import Denied, EgressError, Response, TimedOut, Unreachable, Unreadable, is_refusal

TRY_AGAIN = (408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524, 529)  # 52x are Cloudflare's
MAX_REASON_CHARACTERS = 1000
MAX_RETRY_AFTER = 86400
UNTOLD_WAIT = 60  # what GitHub asks for when a rate limit names no time
_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")
# How GitHub and Google tell a rate limit from any other 403, when no header does.
_SAYS_RATE_LIMIT = re.compile(rb'exceeded a secondary rate limit|"(userR|r)ateLimitExceeded"')
_NOTES = {
    202: ("The service accepted the request, and may not have finished it.",),
    206: ("The service sent only a part of it.",),
}
_TEXT_TYPES = re.compile(r"text/.*|.*[/+-](json|jsonl|xml|yaml|javascript|x-www-form-urlencoded|graphql|sql)")
_XML_ERRORS = ("xml", "problem+xml", "soap+xml")
_NOT_TEXT = re.compile("^%PDF-|[\0-\x08\x0e-\x1a\ufffd]")
_STACK_TRACE = re.compile(
    r'Traceback \(most|File \\?".+", line \d|\bat \S+ ?\(\S+:\d+|\.(rb|go|php|js|cs):(line )?\d+'
)
_ADDRESS = re.compile(
    r"\b[a-z][a-z0-9+]{1,15}://[^\s\"'<>]+|\b\d{1,3}(\.\d{1,3}){3}(:\d+)?\b|\[[0-9a-f]*:[0-9a-f:.]+\](:\d+)?"
    r"|\b(localhost|[\w.-]{1,200}\.(internal|local|lan|svc|corp))\b(:\d+)?",
    re.IGNORECASE,
)


def unanswered(error: EgressError, *, is_write: bool, sent: bool) -> Failure:
    """`sent`: whether the request may have arrived, as it has when only its redirect is refused."""
    no_effect = not (is_write and sent)
    if isinstance(error, Denied):
        return Failure("sandbox", "egress_denied", error.message, no_effect=no_effect)
    if isinstance(error, Unreachable):
        message = f"The tool's service could not be reached. {error.message}"
        return Failure("tool", "unreachable", message, no_effect=no_effect, transient=True)
    if isinstance(error, TimedOut):
        message = "The tool's service did not answer in time."
        return Failure("tool", "timeout", message, no_effect=not is_write, transient=True)
    if isinstance(error, Unreadable):
        return Failure("tool", "invalid_result", error.message, no_effect=not is_write, transient=True)
    message = "The connection to the tool's service broke before its answer was complete."
    return Failure("tool", "tool_error", message, no_effect=not is_write, transient=True)


def failure(response: Response, *, is_write: bool, reason: str = "") -> Failure:
    status = response.status
    shown = f"HTTP {status} {responses.get(status, '')}".strip()
    if status in (401, 407):
        message = (
            f"The tool's service did not accept the gateway's credential ({shown}). An operator must mend it."
        )
    elif is_refusal(status):
        message = f"The tool's service refused the request ({shown})" + (f": {reason}" if reason else ".")
    elif status < 400:
        message = f"The tool's service answered with a redirect that was not followed ({shown})."
    else:
        message = f"The tool's service failed ({shown})."
    wait = retry_after(response)
    transient = status in TRY_AGAIN or (status == 403 and wait is not None)
    return Failure(
        "tool",
        "tool_error",
        message,
        is_refusal(status) or not is_write,
        transient,
        wait if transient else None,
    )


def retry_after(response: Response) -> float | None:
    """None unless the answer asks for a wait, or says that a rate limit is used up."""
    text = response.headers.get("retry-after", "").strip()
    if _SECONDS.fullmatch(text):
        return min(float(text), MAX_RETRY_AFTER)
    with suppress(ValueError, OverflowError):
        moment = parsedate_to_datetime(text)
        seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
        return min(max(seconds, 0), MAX_RETRY_AFTER)
    for name in ("x-ratelimit", "x-rate-limit", "ratelimit"):
        if response.headers.get(f"{name}-remaining", "").strip() == "0":
            return _until_reset(response.headers.get(f"{name}-reset", "").strip())
    return UNTOLD_WAIT if response.status == 403 and _SAYS_RATE_LIMIT.search(response.body[:4000]) else None


def _until_reset(text: str) -> float:
    """Services give a number of seconds, or a Unix time in seconds or milliseconds."""
    if not _SECONDS.fullmatch(text):
        return UNTOLD_WAIT
    seconds = float(text) / (1000 if float(text) > 1e12 else 1)
    if seconds > 1e9:
        seconds -= datetime.now(UTC).timestamp()
    return min(max(seconds, 1), MAX_RETRY_AFTER)


def reason_given(response: Response, kind: Kind) -> str:
    """A refusal's own words, which help a model to mend its call. Error pages stay behind."""
    text = (text_of(response) or "").strip()
    is_page = text.startswith("<") and _content_type(response).get_content_subtype() not in _XML_ERRORS
    return "" if response.unread_bytes or is_page else without_internals(text, kind)


def without_internals(text: str, kind: Kind) -> str:
    """An upstream's words, redacted and cut, with no addresses. A stack trace is dropped whole."""
    text, redactor = sanitize(text).strip(), Redactor(kind.tool.redact, detect=kind.tool.detect_secrets)
    if _STACK_TRACE.search(text[:20_000]):
        return ""
    try:
        text = json.dumps(redactor.value(parse_output(text)), ensure_ascii=False)
    except ValueError:
        text = redactor.value(text)
    text = _ADDRESS.sub("[address]", text[: MAX_REASON_CHARACTERS * 2])
    for hostname in kind.hostnames:
        text = re.sub(rf"(?i)\b{re.escape(hostname)}\b(:\d+)?", "[address]", text)
    return text if len(text) <= MAX_REASON_CHARACTERS else f"{text[:MAX_REASON_CHARACTERS]} [cut]"


def success(response: Response) -> Success:
    notes = _NOTES.get(response.status, ())
    if not response.body and not response.unread_bytes:
        return Success(notes=notes)
    media_type, text = _content_type(response).get_content_type(), text_of(response)
    if text is None and response.unread_bytes:
        return Success(unusable=f"it is a file ({media_type}) that is too large to keep", notes=notes)
    if text is None:
        return Success(attachments=(Attachment(media_type, response.body),), notes=notes)
    if response.unread_bytes:
        return Success(text, unread_bytes=response.unread_bytes, notes=notes)
    is_json = media_type.endswith(("/json", "+json"))
    # Some services mislabel their JSON, and fields must be redacted all the same.
    if is_json or text.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            return Success(parse_output(text), notes=notes)
    if is_json:
        return Success(unusable="it is labelled as JSON, but is not", notes=notes)
    return Success(text, notes=notes)


def text_of(response: Response) -> str | None:
    """None for a body that is not text. Where its label does not say that it is, its bytes decide."""
    label = _content_type(response)
    is_wide = response.body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = response.body.decode(label.get_content_charset("utf-16" if is_wide else "utf-8"), "replace")
    except (LookupError, ValueError):
        text = response.body.decode("utf-8", "replace")
    # The last character may be half of one, where reading stopped.
    if _TEXT_TYPES.fullmatch(label.get_content_type()) or not _NOT_TEXT.search(text.removesuffix("\ufffd")):
        return text.removeprefix("\ufeff")
    return None


def _content_type(response: Response) -> Message:
    label = Message()
    label["content-type"] = response.headers.get("content-type", "application/octet-stream")
    return label
