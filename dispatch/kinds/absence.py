"""Whether an error that gives no status is about something that has gone, so that waiting cannot help.

A wrong guess only ends a call that had no effect. To let a write create what is missing takes more proof.
"""

import re

from dispatch.values.names import words_in

_GONE = re.compile(
    r"\b(not found|(does not|doesn t|no longer) exists?|no such(?! host)|no results? found|enoent|404|410"
    r"|(was|been|is) (deleted|removed))\b"
)


def sounds_gone(error: str) -> bool:
    """Of a sentence, or of an exception's name such as NoSuchKey."""
    return bool(_GONE.search(" ".join(words_in(error[:4000]))))
