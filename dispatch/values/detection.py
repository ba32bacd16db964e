"""Finding keys, tokens and card numbers in text.

Every pattern starts only at the edge of a word and never gives back what it took, so the time is linear.
"""

import re

SECRET = "[REDACTED:secret]"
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
        return CARD
    starts_in_escape = found.string.endswith("%", 0, found.start())
    return found[0][:2] + CARD if starts_in_escape and is_card_number(found[0][2:]) else found[0]
