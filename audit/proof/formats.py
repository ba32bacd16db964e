"""The bytes that are hashed and signed, as docs/reference/evidence.md gives them. It needs no Django."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import sha256
from json.encoder import encode_basestring as quoted
from typing import Any

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from secondkey_common.errors import Refusal

CHECKPOINT = "secondkey-checkpoint/1"
RECEIPT = "secondkey-receipt/1"
_LARGEST_EXACT_INTEGER = 2**53 - 1


class Unproven(Refusal):
    """The evidence does not hold."""

    status = 409


def _number(digits: str) -> int | float:
    # RFC 8785 writes a large double without an exponent, and must get a double back.
    return int(digits) if len(digits) < 16 or abs(int(digits)) <= _LARGEST_EXACT_INTEGER else float(digits)


def _decimal(text: str) -> int | float:
    """In JSON 12.0 is 12, and some programs write every number so."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) <= _LARGEST_EXACT_INTEGER else number


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same name twice")
    return members


read_canonical = json.JSONDecoder(parse_int=_number).decode


def read_document(raw: bytes) -> Any:
    """JSON from outside. A repeated name is refused, since readers would disagree about its value."""
    return json.loads(raw, parse_int=_number, parse_float=_decimal, object_pairs_hook=_members)


def timestamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def salted_hash(salt: str, canonical: bytes) -> str:
    return sha256(bytes.fromhex(salt) + canonical).hexdigest()


def leaf(tenant: str, kind: str, at: str, actor: str, call: str, payload_hash: str) -> bytes:
    """The RFC 8785 form of these six strings, written out because verifying spends its time here."""
    return (
        f'{{"actor":{quoted(actor)},"at":{quoted(at)},"call":{quoted(call)},"kind":{quoted(kind)},'
        f'"payload_hash":{quoted(payload_hash)},"tenant":{quoted(tenant)}}}'
    ).encode()


def as_ranges(positions: Iterable[int]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for position in sorted(positions):
        if ranges and ranges[-1][1] == position - 1:
            ranges[-1][1] = position
        else:
            ranges.append([position, position])
    return ranges


def in_ranges(position: int, ranges: list[list[int]]) -> bool:
    return any(first <= position <= last for first, last in ranges)


def public_key(seed: bytes) -> str:
    return Ed25519PrivateKey.from_private_bytes(seed).public_key().public_bytes_raw().hex()


def read_public_keys(text: str) -> list[str]:
    keys = text.lower().split()
    if not keys or not all(re.fullmatch("[0-9a-f]{64}", key) for key in keys):
        raise Refusal(
            "A key is the 64 hexadecimal digits that `secondkey audit key` prints, or a file of them."
        )
    return keys


def sign(document: dict[str, Any], seed: bytes) -> dict[str, Any]:
    key = Ed25519PrivateKey.from_private_bytes(seed)
    signed = {**document, "key": key.public_key().public_bytes_raw().hex()}
    return {**signed, "signature": key.sign(rfc8785.dumps(signed)).hex()}


def _name_of(format: str) -> str:
    return format.removeprefix("secondkey-").partition("/")[0]


def check_format(document: Any, format: str, trusted_keys: Iterable[str]) -> None:
    if not isinstance(document, dict) or document.get("format") != format:
        raise Unproven(f"This is not a {_name_of(format)}: its format is not {format}.")
    if document.get("key") not in list(trusted_keys):
        raise Unproven(f"The {_name_of(format)} was signed with another key, {document.get('key')!a:.80}.")


def check_signature(document: Any, format: str, trusted_keys: Iterable[str]) -> None:
    check_format(document, format, trusted_keys)
    signed = {field: value for field, value in document.items() if field != "signature"}
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(document["key"]))
        key.verify(bytes.fromhex(document["signature"]), rfc8785.dumps(signed))
    except (InvalidSignature, KeyError, TypeError, ValueError, RecursionError):
        raise Unproven(f"The {_name_of(format)} has changed since it was signed.") from None
