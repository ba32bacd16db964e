"""Notifications as people read them. Every service has its own markup, so text is made safe for all."""

import re
import unicodedata
from collections import Counter
from datetime import datetime
from typing import Any

from secondkey_common.unseen import is_unseen

# Punctuation in a place where no service gives it a meaning.
_HARMLESS = re.compile(
    r"""[,;?'"()%]
      | (?<=[^\W_]) _ (?=[^\W_])
      | (?<!-) - (?!-)
      | \$ (?=[0-9])
      | [.:] (?=\ |$)
      | (?<![\w.]) [0-9]+ \. [0-9]+ (?![\w]|\.\S)""",
    re.VERBOSE,
)
_PIECES = re.compile(rf"(?P<harmless>{_HARMLESS.pattern})|.", re.VERBOSE | re.DOTALL)
# Some services read the full-width forms of these as the real thing.
_STAND_INS = {
    "@": "(at)",
    "#": "\N{MUSIC SHARP SIGN}",
    ".": "\N{MIDDLE DOT}",
    "\N{IDEOGRAPHIC FULL STOP}": "\N{MIDDLE DOT}",
    ":": "\N{RATIO}",
    "/": "\N{DIVISION SLASH}",
    "\N{LEFT DOUBLE QUOTATION MARK}": '"',
    "\N{RIGHT DOUBLE QUOTATION MARK}": '"',
}
_TO_FULL_WIDTH = 0xFEE0

LONGEST_TITLE = 150  # a Slack header's limit
SHORTEST_LINE = 80  # text messages are shorter still, but are sent in parts
HEADLINES = {
    "held": "Approval needed",
    "reminder": "Still waiting for approval",
    "escalated": "Escalated, and still waiting",
    "unknown": "Outcome unknown, please check",
    "contradicted": "A late result disagrees, please check",
}
CAUSES = {"changed": "It changed while it waited.", "edited": "A reviewer edited it."}


def defuse(text: str) -> str:
    """One line that cannot format, link or mention. What could is swapped for a look-alike."""
    line = " ".join(unicodedata.normalize("NFKC", text).split())
    return _PIECES.sub(lambda piece: piece["harmless"] or _stand_in(piece[0]), line)


def _stand_in(character: str) -> str:
    if character in _STAND_INS:
        return _STAND_INS[character]
    if is_unseen(character):
        return f"(U{ord(character):04X})"
    if character.isascii() and not character.isalnum() and character != " ":
        return chr(ord(character) + _TO_FULL_WIDTH)
    return character


def compose(event: str, data: dict[str, Any], longest: int = 32_000) -> tuple[str, str]:
    """A title and a body, of about `longest` characters at most. The only link in them is the gateway's own.

    A service refuses a message that is too long, and an agent must not be able to silence one that way.
    """
    if event == "test":
        return "Secondkey test", f"This channel works. {defuse(data['user'])} asked for this message."
    headline = HEADLINES.get(event) or str(data.get("outcome", data["status"])).capitalize()
    subject, facts, url = defuse(data["tool"]), _facts(event, data), data["url"]
    if "tools" in (plan := data.get("plan", {})):
        count, url = sum(plan["tools"].values()), plan["url"]
        subject = f"{count:,} call{'s' * (count != 1)} in a plan"
        calls = ", ".join(f"{count:,} to {defuse(tool)}" for tool, count in plan["tools"].items())
        facts = {"Calls": calls, **facts, "Effect": None}
    title = _cut(f"{headline}: {subject}", LONGEST_TITLE)
    lines = [f"{label}: {text}" for label, text in facts.items() if text]
    room = longest - len(title) - len(url) - len(lines) - 2
    width = max(room, SHORTEST_LINE)
    while width > SHORTEST_LINE and sum(min(len(line), width) for line in lines) > room:
        width = max(width * 9 // 10, SHORTEST_LINE)
    return title, "\n".join([*(_cut(line, width) for line in lines), url])


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 2] + "…" + "”" * text.endswith("”")


def _facts(event: str, data: dict[str, Any]) -> dict[str, object]:
    """Those that are empty are left out."""
    facts: dict[str, object] = {
        # Quoted, because an agent chooses the values in them.
        "Effect": data["summary"] and f"“{defuse(data['summary'])}”",
        "Agent": defuse(data["agent"]),
        "For": data["principal"] and f"“{defuse(data['principal'])}”",
        "Error": event in ("finished", "unknown") and data["error"] and defuse(data["error"]["code"]),
        "Settled as": event == "contradicted"
        and f"{data['status']}, but the tool says that it {data['reported']}",
    }
    approval = data["approval"]
    if approval is None:
        return facts
    for label, approve in (("Approved by", True), ("Rejected by", False)):
        facts[label] = defuse(
            ", ".join(vote["user"] for vote in approval["votes"] if vote["approve"] == approve)
        )
    if approval["waiting_for"]:
        needed = Counter(approval["waiting_for"])
        facts["Held by"] = defuse(", ".join(approval["holds"]))
        facts["Again"] = CAUSES.get(approval["cause"])
        facts["Needs"] = defuse(", ".join(f"{count} from {who}" for who, count in needed.items()))
        facts["Expires"] = f"{datetime.fromisoformat(approval['expires_at']):%Y-%m-%d %H:%M} UTC"
    return facts
