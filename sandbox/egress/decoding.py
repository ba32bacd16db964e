"""Undoing a Content-Encoding. Some servers compress though they were asked not to.

HTTP clients' own decoders take half a gzip stream for a whole one, and do not bound what a chunk expands to.
"""

import re
import zlib
from collections.abc import Iterator

PIECE = 64 * 1024
MOST_CODINGS = 4
# Misconfigured servers send `none`, or the name of a charset, with a plain body.
_IDENTITY = re.compile(
    r"|identity|none|(us-)?ascii|utf-?(8|16|32)(-?[bl]e)?|iso[-_]?8859[-_]\d+|latin-?\d|(windows|cp)-?\d+"
    r"|shift[-_]jis|euc-(jp|kr)|gb(k|2312|18030)|big5|koi8-[ru]"
)


class DecodingError(Exception):
    """The body is cut short, damaged, or in a coding that is not known."""


def decoded(chunks: Iterator[bytes], content_encoding: str) -> Iterator[bytes]:
    """The body in pieces of bounded size. Raises, after the last of them, unless it was whole."""
    codings = [each.strip() for each in content_encoding.lower().split(",")]
    codings = [each for each in codings if not _IDENTITY.fullmatch(each)]
    if len(codings) > MOST_CODINGS or not set(codings) <= {"gzip", "x-gzip", "deflate"}:
        return _only_empty(chunks)
    for _ in codings:
        chunks = _inflated(chunks)
    return chunks


def _only_empty(chunks: Iterator[bytes]) -> Iterator[bytes]:
    if any(chunks):
        raise DecodingError("it is in a content encoding that was not asked for")
    yield from ()


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """gzip or zlib. A gzip body may have several members, one after another."""
    member = None
    for data in chunks:
        piece = b""
        while data or len(piece) == PIECE:
            if member is None or member.eof:
                if not data:
                    break
                member = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32)
            try:
                piece = member.decompress(data, PIECE)
            except zlib.error as error:
                raise DecodingError("its compressed body is damaged") from error
            data = member.unused_data if member.eof else member.unconsumed_tail
            yield piece
    if member and not member.eof:
        raise DecodingError("its compressed body is cut short")
