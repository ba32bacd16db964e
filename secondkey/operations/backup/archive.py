"""The file: two lines in the clear, a compressed and perhaps encrypted stream of JSON lines, a checksum."""

import gzip
import hashlib
import io
import json
import os
import secrets
import tempfile
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from secondkey.keyfile import fingerprint, sync_folder
from secondkey_common.errors import Refusal

MAGIC = b"secondkey-backup "
FORMAT = 1
CHUNK = 256 * 1024
CHECKSUM_BYTES = 32
SCRYPT = {"n": 2**17, "r": 8, "p": 1}  # fixed for this format, so that a file cannot ask for more memory

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Damaged(Refusal):
    """The backup is cut short or damaged."""


def write(path: Path, records: Iterable[Any], passphrase: str | None, *, instance: str = "") -> None:
    """The file appears whole or not at all, and only its owner can read it.

    `instance` is the fingerprint of the hashing key, which an instance never changes.
    """
    _check_destination(path, instance, passphrase)
    salt = None if passphrase is None else secrets.token_hex(16)
    preamble = MAGIC + f"{FORMAT}\n{_encode({'salt': salt, 'instance': instance})}\n".encode()
    body = _compressed(records)
    if salt and passphrase is not None:
        body = _through(Cobblestone256Encryptor(_key(passphrase, salt), preamble), body)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name[:100]}.", delete=False) as draft:
        try:
            checksum = hashlib.sha256(preamble)
            draft.write(preamble)
            for chunk in body:
                checksum.update(chunk)
                draft.write(chunk)
            draft.write(checksum.digest())
            draft.flush()
            os.fsync(draft.fileno())
            _check_destination(path, instance, passphrase)  # another may have finished meanwhile
            Path(draft.name).replace(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    sync_folder(path.parent)


class Archive:
    """A backup whose checksum holds."""

    def __init__(self, file: IO[bytes]) -> None:
        if not file.seekable():
            raise Refusal("A backup is read twice, so it must be a file and not a pipe.")
        self._file, first = file, file.readline(100)
        if not first.startswith(MAGIC):
            raise Refusal("This is not a Secondkey backup.")
        number = first.removeprefix(MAGIC).strip()
        if number.isdigit() and int(number) > FORMAT:
            raise Refusal(f"This backup has format {int(number)}, from a later release. Upgrade Secondkey.")
        second = file.readline(1000)
        self._preamble, self._end = first + second, file.seek(0, os.SEEK_END) - CHECKSUM_BYTES
        checksum = hashlib.sha256()
        for chunk in self._chunks(0):
            checksum.update(chunk)
        if file.read() != checksum.digest():
            raise Damaged
        self._salt: str | None = json.loads(second)["salt"]

    @property
    def is_encrypted(self) -> bool:
        return self._salt is not None

    def records(self, passphrase: str | None) -> Iterator[Any]:
        """Only reading to the end shows that nothing was cut off."""
        body, started = self._chunks(len(self._preamble)), False
        if self._salt:
            body = _through(Cobblestone256Decryptor(_key(passphrase or "", self._salt), self._preamble), body)
        try:
            with gzip.GzipFile(fileobj=io.BufferedReader(_Stream(body))) as lines:
                for line in lines:
                    started = True
                    yield json.loads(line)
        except InvalidTag:
            raise Damaged("" if started else "The passphrase is wrong, or the backup was altered.") from None
        except (EOFError, gzip.BadGzipFile, zlib.error, ValueError) as error:
            raise Damaged from error

    def _chunks(self, start: int) -> Iterator[bytes]:
        self._file.seek(start)
        while (left := self._end - self._file.tell()) > 0 and (chunk := self._file.read(min(left, CHUNK))):
            yield chunk


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._left = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(next(self._chunks, b""))
        taken, self._left = self._left[: len(buffer)], self._left[len(buffer) :]
        buffer[: len(taken)] = taken
        return len(taken)


def _check_destination(path: Path, instance: str, passphrase: str | None) -> None:
    if not path.parent.is_dir():
        raise Refusal(f"There is no folder {path.parent}.")
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(len(MAGIC))
            if not start or (start == MAGIC and _maker(file, passphrase) == instance):
                return
        if start == MAGIC:
            raise Refusal(
                f"{path} is not known to be a backup of this instance, so it is left alone. "
                "Check SECONDKEY_DATA and SECONDKEY_DATABASE_URL, or name another file."
            )
    raise Refusal(f"{path} exists and is not a backup, so it is left alone. Name another file.")


def _maker(file: IO[bytes], passphrase: str | None) -> str | None:
    try:
        file.readline(100)
        if "instance" in (heading := json.loads(file.readline(1000))):
            return str(heading["instance"])
        file.seek(0)  # release 0.1 named no instance, but its first record has the keys
        return fingerprint(next(Archive(file).records(passphrase))["keys"]["hashing"])
    except (Refusal, ValueError, TypeError, KeyError, StopIteration):
        return None


def _compressed(records: Iterable[Any]) -> Iterator[bytes]:
    compressor = zlib.compressobj(3, wbits=31)  # gzip
    for record in records:
        if chunk := compressor.compress(f"{_encode(record)}\n".encode()):
            yield chunk
    yield compressor.flush()


def _through(
    cipher: Cobblestone256Encryptor | Cobblestone256Decryptor, chunks: Iterable[bytes]
) -> Iterator[bytes]:
    yield from map(cipher.update, chunks)
    yield cipher.finalize()


def _key(passphrase: str, salt: str) -> bytes:
    # Normalised, because two keyboards may spell the same letter differently.
    text = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogatepass")
    return Scrypt(bytes.fromhex(salt), 32, **SCRYPT).derive(text)
