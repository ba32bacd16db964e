"""Which addresses belong to which tool, so that an argument cannot steer one tool to another's."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from glob import escape
from urllib.parse import urlsplit

from dispatch.catalog.schema.document import Config
from dispatch.kinds.http.templates import PLACEHOLDER, Url, may_hold_slash, segments_of

ANY_VALUE = "\ufffc"  # stands for a placeholder, and is in no real route


@dataclass(frozen=True)
class Route:
    """A URL's path as the most lenient server would route it, with a glob for each segment."""

    host: str
    globs: tuple[str, ...]
    spans: bool  # a placeholder may stand for several segments

    def matches(self, url: str) -> bool:
        """Some servers also trim a segment, or take `refund.json` for `refund` in another format."""
        segments = _folded(urlsplit(url).path)
        trimmed = [segment.strip(" .") for segment in segments]
        bare = [*trimmed[:-1], *(segment.rpartition(".")[0] for segment in trimmed[-1:])]
        return any(map(self.covers, (segments, trimmed, bare)))

    def covers(self, segments: Sequence[str]) -> bool:
        if self.spans:
            return fnmatchcase("/".join(segments), "/".join(self.globs))
        return len(segments) == len(self.globs) and all(map(fnmatchcase, segments, self.globs))


def rivals_of(method: str, url: str, config: Config) -> list[Route]:
    """The other tools' routes that this one's placeholders might reach. One that includes it is no rival."""
    own = _route(url)
    if own is None or not PLACEHOLDER.search(url.partition("?")[0]):
        return []
    sample = _template(url)
    others = {_route(t.http.url) for t in config.tools.values() if t.http and t.http.method == method}
    return [
        other
        for other in others
        if other
        and other.host == own.host
        and (own.spans or other.spans or len(other.globs) == len(own.globs))
        and not other.covers(sample)
    ]


@lru_cache(maxsize=20_000)
def _route(text: str) -> Route | None:
    try:
        url = Url(text)
    except ValueError:
        return None  # `apply` reports it
    globs = tuple(escape(segment).replace(ANY_VALUE, "*") for segment in _template(text))
    return Route(url.host, globs, any(map(may_hold_slash, PLACEHOLDER.findall(url.path.text))))


def _template(text: str) -> list[str]:
    return _folded(urlsplit(PLACEHOLDER.sub(ANY_VALUE, text)).path)


def _folded(path: str) -> list[str]:
    return [segment.casefold() for segment in segments_of(path) if segment]
