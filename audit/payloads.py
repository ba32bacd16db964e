"""How an event's payload is stored: encrypted, and its salt with it.

With the salt in plain, a copy of the database could test guesses against the payload's hash.
"""

from audit import datakeys


def stored(salt: str, payload: str) -> str:
    return datakeys.encrypt(f"{salt} {payload}")


def read(value: str, plain_salt: str = "") -> tuple[str, str]:
    """The payload and its salt. What cannot be decrypted is given as it is, for verifying to judge."""
    if not value or plain_salt:
        return value, plain_salt
    try:
        salt, _, payload = datakeys.decrypt(value).partition(" ")
    except datakeys.Unreadable:
        return value, ""
    return payload, salt
