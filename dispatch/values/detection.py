"""Finding keys, tokens and card numbers in text.

Every pattern starts only at the edge of a word and never gives back what it took, so the time is linear.
"""

import re

from sandbox.scrubbing import SECRET

CARD = "[REDACTED:card]"

_SECRET_NAMES = (
    r"(?:password|passwd|passphrase|(?:api|app|client|consumer|shared|signing|webhook)[_-]?secret"
    r"|secret[_-]?(?:access[_-]?)?key|(?:api|private)[_-]?key"
    r"|(?:access|refresh|auth|api|session|bearer)[_-]?token)"
)
_SECRET_KEY = re.compile(rf"{_SECRET_NAMES}$|^secret$", re.IGNORECASE)

# An escape such as \n or %20 ends in a letter or a digit, and yet what follows it starts a word.
_AFTER_ESCAPE = r"(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})|(?<=\\u[0-9A-Fa-f]{4})"

_TOKEN = re.compile(
    rf"(?=[AegnhprsSwxy])(?:(?<![\w-])|{_AFTER_ESCAPE})"
    r"""(?:
        (?:AKIA|ASIA)[A-Z0-9]{16}\b                                       # AWS
      | (?:gh[pousr]_|github_pat_|npm_|hf_)[A-Za-z0-9_]{30,}+             # GitHub, npm, Hugging Face
      | (?:glpat-|xox[abeprs]-|xapp-|pypi-AgE|AIza|ya29\.)[\w-]{20,}+     # GitLab, Slack, PyPI, Google
      | (?:[sr]k_(?:live|test)_|whsec_)[A-Za-z0-9+/=]{16,}+               # Stripe, webhooks
      | sk-(?=[\w-]{0,200}?[0-9A-Z])[\w-]{20,}+                           # OpenAI, Anthropic
      | sk[aul]_[0-9a-f]{48,}+                                            # Secondkey
      | SG\.[\w-]{16,}+\.[\w-]{16,}+                                      # SendGrid
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+                                # JSON Web Tokens
    )""",
    re.VERBOSE | re.ASCII,
)
# A key with no end line was cut short, and is hidden to the end of the text.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{1,45}-----|\Z)", re.DOTALL
)
_AFTER_SCHEME = re.compile(r"((?:[Bb]earer|: Basic) )(?=[\w.~+/-]{0,200}?[0-9=])[\w.~+/=-]{16,}+", re.ASCII)
_IN_ADDRESS = re.compile(r"(://[^\s/:@\"]{0,200}+:)[^\s/@\"]{1,500}+(?=@)")
# Quoted after a colon, or anything after a bare equals sign. `password: see above` is prose.
_ASSIGNED = re.compile(
    rf"""({_SECRET_NAMES}(?:\\?["']? ?[:=] ?\\?["']|=))"""
    r"""(?!\[REDACTED:|[$<{])[^\s"'\\&;,()]{6,500}+(?!\()""",
    re.IGNORECASE | re.ASCII,
)
_DIGITS = re.compile(
    rf"(?=[2-6][0-9]{{3}})(?:(?<![A-Za-z0-9_])|{_AFTER_ESCAPE})(?<![0-9][.-])"
    r"""
        (?:[0-9]{13,19}|[0-9]{4}([ -])(?:[0-9]{4}\1[0-9]{4}\1[0-9]{4}|[0-9]{6}\1[0-9]{4,5}))
        (?![A-Za-z0-9_]|[.-][0-9])""",
    re.VERBOSE,
)
# Visa; Mastercard; American Express; Diners; JCB; Discover and UnionPay.
_ISSUED = re.compile(
    r"4(?:\d{15}|\d{18})|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}|35\d{14}|6(?:011|[245]\d\d)\d{12,15}"
)
# A field's name, in words. `card_id` and `account_number` may hold a card's number; `order_id` does not.
_WORDS = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_NAMES_A_CARD = re.compile(r"(?:^| )(?:(?:card|cc) ?(?:number|num|no)|(?:credit|debit) ?card|pan)$")
_MAY_NAME_A_CARD = re.compile(r"card|\b(?:cc|pan|credit|debit|account|visa)\b")
_NAMES_AN_ID = re.compile(
    r"(?:^| )(?:id|uid|ref|reference|sku|imei|iccid|ean|gtin|barcode|cursor|timestamp|order|invoice"
    r"|(?:order|invoice|tracking|serial|ticket|transaction|reference|shipment|confirmation)"
    r" ?(?:number|num|no|code))s?$"
)
_NUMBER = re.compile(r"[0-9][0-9 -]{11,22}[0-9]")
_NAME_BEFORE = re.compile(r"""([A-Za-z][\w-]{0,40})(?:\\?["']? ?[:=#] ?\\?["']?|>|/| #?)$""")
_SHORTEST = 8
_HINTS = ("pass", "secret", "key", "token")


def names_a_secret(key: str, value: str) -> bool:
    # Services echo request headers as JSON. An `authorization` may also be a payment's, which is no secret.
    if value.startswith("Basic ") and key.lower().endswith("authorization"):
        return True
    return _SECRET_KEY.search(key[-40:]) is not None


def is_card_number(digits: str) -> bool:
    if not _ISSUED.fullmatch(digits):
        return False
    doubled = (sum(divmod(int(digit) * 2, 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def holds_card_number(name: str, value: str) -> bool:
    """Of a field that is one number. One in ten ids passes for a card's, so its name counts both ways."""
    if not _NUMBER.fullmatch(value) or is_identifier(name, value):
        return False
    return bool(_NAMES_A_CARD.search(_words(name))) or is_card_number(re.sub("[ -]", "", value))


def is_identifier(name: str, value: str) -> bool:
    if not _NUMBER.fullmatch(value):
        return False
    words = _words(name)
    return bool(_NAMES_AN_ID.search(words)) and not _MAY_NAME_A_CARD.search(words)


def _words(name: str) -> str:
    return " ".join(_WORDS.findall(name[-100:])).lower()


def _name_of(number: re.Match[str]) -> str:
    """In text: the name that stands just before it, or else the head of its column."""
    text, start = number.string, number.start()
    if before := _NAME_BEFORE.search(text, max(start - 50, 0), start):
        return before[1]
    header, line = text[:2000].partition("\n")[0], text[max(start - 2000, 0) : start].rpartition("\n")
    delimiter = max(",;\t|", key=header.count)
    if not line[1] or line[2].rstrip('" ')[-1:] not in ("", delimiter):
        return ""
    names, column = header.split(delimiter), re.sub('"[^"]*"', "", line[2]).count(delimiter)
    return names[column] if column < len(names) > 1 else ""


def without_last_word(text: str) -> str:
    """Text that was cut off, without an ending that may be the first part of a key or a card number."""
    backwards = re.match(r"[0-9 -]{4,24}(?![\w.])|[\w.+/=~-]{1,2000}", text[:-2001:-1], re.ASCII)
    return text[: -backwards.end()] if backwards else text


def mask_detected(text: str) -> str:
    if len(text) < _SHORTEST:
        return text
    # A plain search is far quicker than a pattern, and rules out most of them.
    if "PRIVATE KEY" in text:
        text = _PRIVATE_KEY.sub(SECRET, text)
    text = _TOKEN.sub(SECRET, text)
    if "earer " in text or "Basic " in text:
        text = _AFTER_SCHEME.sub(rf"\1{SECRET}", text)
    if "@" in text:
        text = _IN_ADDRESS.sub(rf"\1{SECRET}", text)
    lowered = text.lower()
    if any(hint in lowered for hint in _HINTS):
        text = _ASSIGNED.sub(rf"\1{SECRET}", text)
    return _DIGITS.sub(_masked_if_card, text)


def _masked_if_card(found: re.Match[str]) -> str:
    if is_card_number(re.sub("[ -]", "", found[0])):
        return found[0] if is_identifier(_name_of(found), found[0]) else CARD
    starts_in_escape = found.string.endswith("%", 0, found.start())
    return found[0][:2] + CARD if starts_in_escape and is_card_number(found[0][2:]) else found[0]
