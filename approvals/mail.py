"""HTML mail, drawn to be read. None of its markup reaches the page: each element becomes a plain span.

It has no styles, so nothing in it can be hidden, and it loads and links nothing.
"""

import re
from html.parser import HTMLParser

from secondkey_common.templatetags.inert import inert

_LOOKS = {
    **dict.fromkeys(("p", "blockquote", "ul", "ol", "table", "pre"), "paragraph"),
    **dict.fromkeys(("div", "tr", "section", "article", "header", "footer", "dt", "dd"), "block"),
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6"), "heading"),
    **dict.fromkeys(("b", "strong"), "bold"),
    **dict.fromkeys(("i", "em"), "italic"),
    **dict.fromkeys(("td", "th"), "cell"),
    **dict.fromkeys(("script", "title"), "aside"),
    "li": "item",
    "a": "link",
    "style": "style",
}
_ADDRESS = re.compile(r"(?:https?:)?//[^\s'\")]+")
_ADDRESSED = frozenset({"href", "src", "srcset", "action", "formaction", "background", "poster", "data"})
DEEPEST = 40


def is_html(text: str) -> bool:
    return bool(re.search(r"</(?:p|div|a|b|html|table|span|h[1-6]|ul|strong)>|<br ?/?>", text, re.IGNORECASE))


def rendered(source: str) -> str:
    reader = _Reader()
    reader.feed(source.replace("<![", "<!-["))  # as browsers do, and not as the parser's SGML
    reader.close()
    return reader.html


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._parts: list[str] = []
        self._open: list[tuple[str, str]] = []  # each element, with what follows its text

    @property
    def html(self) -> str:
        return "".join([*self._parts, *(after for _, after in reversed(self._open))])

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        targets = [
            target
            for name, value in attrs
            if value and not name.startswith("xmlns")
            for target in ([value] if name in _ADDRESSED else _ADDRESS.findall(value))
        ]
        notes = "".join(_aside(f"{'image: ' * (tag == 'img')}{target}") for target in targets)
        if tag in ("p", "li", "td") and self._open and self._open[-1][0] == tag:
            self.handle_endtag(tag)
        if tag in _LOOKS and len(self._open) < DEEPEST:
            self._parts.append(f'<span class="mail-{_LOOKS[tag]}">')
            self._open.append((tag, f"</span>{notes}"))
        else:
            self._parts.append("<br>" * (tag in ("br", "hr")) + notes)

    def handle_endtag(self, tag: str) -> None:
        while any(name == tag for name, _ in self._open):
            name, after = self._open.pop()
            self._parts.append(after)
            if name == tag:
                return

    def handle_data(self, data: str) -> None:
        if self._open and self._open[-1][0] == "style":
            self._parts += map(_aside, _ADDRESS.findall(data))
            return
        text = re.sub(r"[ \t\r\n\xa0]+", " ", data)
        if words := text.strip(" "):
            text = text.replace(words, inert(words), 1)
        self._parts.append(text)

    def handle_comment(self, data: str) -> None:
        self._parts.append(_aside(f"comment: {' '.join(data.split())}"))

    def handle_pi(self, data: str) -> None:
        self.handle_comment(data)


def _aside(text: str) -> str:
    return f' <span class="mail-aside">{inert(text)}</span> '
