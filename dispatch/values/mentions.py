"""Addresses, links, account numbers and names: finding them in text, and when two are the same.

Only letter case is folded, so a look-alike letter makes another value.
"""

import html
import re
import string
import unicodedata
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple
from urllib.parse import unquote

_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_LETTER = r"[^\s<>\"'`()\[\]{},;:/@\\|!?*=&#%+~^$.。．｡“”‘’«»]"  # noqa: RUF001
_DOT = r"(?:\.|[。．｡](?=[A-Za-z]))"  # noqa: RUF001 - a browser takes each for a dot
_HOST = rf"{_LETTER}++(?:{_DOT}{_LETTER}++)++"
_LOCAL = rf"(?:{_LETTER}|[.+%'])"
_ADDRESS = rf"{_LOCAL}++@{_HOST}"
_LINK = rf"{_HOST}(?::[0-9]++)?+(?:[/?#\\][^\s<>\"]*+)?+"
_WITH_SCHEME = r"[A-Za-z][A-Za-z0-9+-]{0,20}+://[^\s<>\"]++"
_IN_TEXT = re.compile(
    rf"(?P<url>{_WITH_SCHEME})|(?<!{_LOCAL})(?P<address>{_ADDRESS})|(?<!{_LETTER})(?P<bare>{_LINK})"
)
_MAILBOX = re.compile(
    rf"\s*+(?:(?:\"[^\"@\\\r\n]*+\"\s*+|[^\"@<>,;:\\\r\n]*+)<({_ADDRESS})>|(?:mailto:)?({_ADDRESS}))"
    r"\s*+(?:[,;]|\Z)"
)
_ATTRIBUTE = re.compile(r"\b(?:href|src|action)\s*+=\s*+(?:\"([^\"]*+)|'([^']*+)|([^\s>]++))", re.IGNORECASE)
_MARKDOWN = re.compile(r"(\[[^\[\]]{0,300})\]\(")
_MARKDOWN_TARGET = re.compile(r"\](?:\(|:[ \t])\s*+<?([^\s()<>\]]++)")
_ABSOLUTE = re.compile(r"//|(?:https?|ftp|javascript|data|file|tel|sms|mailto):", re.IGNORECASE)
# Where a reader starts a new link, though no space ends the one before.
_NEXT_LINK = re.compile(r"(?<=[,;|'`*()\[\]])(?=https?://|www\.)", re.IGNORECASE)
_IBAN = r"[A-Za-z]{2}[0-9]{2}(?:[ -]?[A-Za-z0-9]{4}){2,7}(?:[ -]?[A-Za-z0-9]{1,3})?"
_DIGITS = r"\+?\(?[0-9][0-9 ()-]{5,38}[0-9]"
_NUMBER = re.compile(rf"(?<![\w+-])(?:{_IBAN}|{_DIGITS})(?![\w-])")
_WORD = re.compile(r"[^\s,;()<>\[\]{}\"“”|]+")
_WITHOUT_SPACES = re.compile("[\u0e00-\u0e7f\u3000-\u9fff\uac00-\ud7af\uff01-\uff1f]+")
# What stands beside a value in ordinary writing: dashes, marks of other scripts and of direction, emoji.
_BESIDE = re.compile(
    "\\.{3}|[\u00a0\u00a1\u00bf\u060c\u061b\u061f\u0964\u200e\u200f\u2013-\u2015\u201a\u201e\u2022\u2026"
    "\u202a-\u202f\u2066-\u2069\u2190-\u21ff\u2600-\u27bf\ufe0f\U0001f000-\U0001faff]"
    "|(?<=[\u05d0-\u05ea])-(?=[!-~])"
)
# Endings of file names that are no top-level domain. Whatever else looks like a host is taken for one.
_FILES = frozenset(
    "bmp cfg conf css csv doc docx gif gz htm html ics ini jpeg jpg js json log mp3 mp4 odt pdf png ppt "  # noqa: SIM905
    "pptx rtf sql svg tar toml ts tsv txt wav webp xls xlsx xml yaml yml".split()
)
# These are domains too, so a task that names such a file must not vouch for that site.
_FILE_OR_HOST = re.compile(r"(?!www\.)[^/?#\\:]+\.(?:md|mov|py|sh|zip)", re.IGNORECASE)
LONGEST_NAME = 300


class Mention(NamedTuple):
    kind: Literal["address", "link", "number", "name"]
    text: str  # in its normal form


def as_whole(text: str) -> list[Mention]:
    """A value that is meant as one thing, or as a list of e-mail addresses."""
    text = text.strip()
    mailboxes, at = [], 0
    while at < len(text) and (mailbox := _MAILBOX.match(text, at)):
        mailboxes.append(Mention("address", (mailbox[1] or mailbox[2]).translate(_LOWER)))
        at = mailbox.end()
    if at == len(text):
        return mailboxes
    if re.fullmatch(_WITH_SCHEME, text) or (re.fullmatch(_LINK, text) and _has_domain(text)):
        return [_link_or_file(text)]
    if _NUMBER.fullmatch(text) and (number := _number(text)):
        return [number]
    name = text.removeprefix("#") or text
    return [Mention("name", in_lower_case(name) if name.replace(" ", "").isalpha() else name)]


def in_lower_case(text: str) -> str:
    """But for signs such as the Kelvin's, which only look like the capital of their lower case."""
    if text.isascii():
        return text.lower()
    return "".join(each.lower() if each.lower().upper() == each else each for each in text)


def links_in(text: str) -> Iterator[Mention]:
    """All that a reader or a program might take for a link or an address. When in doubt, it is one."""
    for target in _MARKDOWN_TARGET.findall(text):
        opened = html.unescape(target).replace("\\", "")
        if _ABSOLUTE.match(opened) and not re.match(_WITH_SCHEME, target):  # which is found below
            yield from _as_target(opened)
    if "<" in text or "&#" in text:
        for attribute in _ATTRIBUTE.finditer(text):
            yield from _as_target(html.unescape(attribute[1] or attribute[2] or attribute[3] or ""))
        text = html.unescape(text)
    yield from (mention for mention, _ in _found(text.replace("\\.", ".")))  # as Markdown escapes a dot


def _as_target(text: str) -> list[Mention]:
    """What a link or an image points to, however its host is spelled."""
    if text.startswith(("#", "cid:")):
        return []
    return [_link(text[2:])] if text.startswith("//") else as_whole(text)


def named_in(text: str) -> Iterator[Mention]:
    """The links, addresses and numbers that a text certainly names, each whole."""
    text = spaced(text)
    yield from (mention for mention, before in _found(text) if before not in (*"/@\\.&", "\u2019"))
    for found in _NUMBER.finditer(text):
        # An IBAN's last group may be the next word or amount.
        shorter = found[0].rpartition(" ")[0]
        for spelling in (found[0], re.sub(r"( [A-Za-z]+)+$", "", found[0]), shorter * _is_iban(shorter)):
            yield from filter(None, [_number(spelling)])


def spaced(text: str) -> str:
    """With a space for whatever is written right beside a value and is no part of it."""
    return _WITHOUT_SPACES.sub(" ", _BESIDE.sub(" ", text)).replace("\u2011", "-")


def _is_iban(text: str) -> bool:
    if not re.fullmatch(_IBAN, text):
        return False
    bare = re.sub("[ -]", "", text)
    return int("".join(str(int(each, 36)) for each in bare[4:] + bare[:4])) % 97 == 1


def words_of(text: str) -> list[str]:
    """Less the punctuation of the sentence around them."""
    words = (word.lstrip("'`‘*#").rstrip(".:!?'`’*") for word in _WORD.findall(text))  # noqa: RUF001
    return [word for word in words if word]


def fits(mention: Mention, pattern: str) -> bool:
    """A `*` never crosses from a name into a host, or from a host into a path."""
    kind, text = mention
    if "@" in pattern and "/" not in pattern:
        is_plain = kind == "address" and text.isascii() and "%" not in text
        return is_plain and fnmatchcase(text, pattern.translate(_LOWER))
    if kind == "link":
        (host, path), (hosts, paths) = _parts(text), _parts(_link(pattern).text)
        climbs = ".." in re.split(r"[/\\?#;]", unquote(unquote(path)))
        is_host = bool(re.fullmatch(r"[a-z0-9.:-]+", host)) and fnmatchcase(host, hosts)
        return is_host and not climbs and any(fnmatchcase(each, paths) for each in (path, path or "/"))
    if kind == "address":
        return False
    plain = [each.text for each in as_whole(pattern)]
    is_one_word = not re.search(r"[\s@,;]|\.\.", text)
    return text in plain or (
        is_one_word and "." not in pattern and fnmatchcase(text, pattern.removeprefix("#"))
    )


def _found(text: str) -> Iterator[tuple[Mention, str]]:
    """Each with the character before it."""
    text = _NEXT_LINK.sub(" ", _MARKDOWN.sub(r"\1 (", text))
    for found in _IN_TEXT.finditer(text):
        before = text[found.start() - 1 : found.start()] if found.start() else ""
        if found["address"]:
            yield Mention("address", found[0].lstrip("'").rstrip("_").translate(_LOWER)), before
        elif found["url"] or _has_domain(found[0]):
            yield _link_or_file(_trimmed(found[0])), before


def _trimmed(link: str) -> str:
    end = len(link.rstrip(".,;:!?'`*)]}”’»"))  # noqa: RUF001
    return (
        link[: end + 1]
        if link[end : end + 1] == ")" and link.count("(") > link[:end].count(")")
        else link[:end]
    )


def _has_domain(link: str) -> bool:
    seen = "".join(each for each in _parts(link)[0] if unicodedata.category(each) not in ("Cf", "Mn"))
    labels = re.split("[.。]", unicodedata.normalize("NFKC", seen).partition(":")[0].lower())
    if len(labels) == 4 and all(re.fullmatch("[0-9]{1,3}", each) for each in labels):
        return True
    return len(labels[-1]) > 1 and labels[-1][:2].isalpha() and labels[-1] not in _FILES


def _parts(link: str) -> tuple[str, str]:
    host = re.split(r"[/?#\\]", link, maxsplit=1)[0]
    return host, link[len(host) :]


def _link_or_file(text: str) -> Mention:
    return Mention("name", text) if _FILE_OR_HOST.fullmatch(text) else _link(text)


def _link(text: str) -> Mention:
    host, path = _parts(re.sub(r"^https?://", "", text, flags=re.IGNORECASE | re.ASCII))
    return Mention("link", host.translate(_LOWER) + ("" if path == "/" else path))


def _number(text: str) -> Mention | None:
    bare = re.sub("[ ()-]", "", text).upper()
    return Mention("number", bare) if sum(map(str.isdigit, bare)) >= 7 else None
