import gzip
import hashlib
import io
import os
import tracemalloc

import pytest

from secondkey.keyfile import fingerprint
from secondkey.operations.backup import archive
from secondkey.operations.backup.archive import Archive
from secondkey_common.errors import Refusal

pytestmark = pytest.mark.no_database

RECORDS = [{"keys": "very secret"}, [1, "line\nbreak \u2028 \0 \ud800", None, 0.1, 2**62], {"counts": {}}]


@pytest.fixture(autouse=True)
def quick_passphrases(monkeypatch):
    monkeypatch.setitem(archive.SCRYPT, "n", 16)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "backup"


def read(raw, passphrase=None):
    return list(Archive(io.BytesIO(raw)).records(passphrase))


def with_checksum(raw):
    return raw + hashlib.sha256(raw).digest()


@pytest.mark.parametrize("passphrase", [None, "open sesame"])
def test_a_private_file_gives_back_what_was_written_and_no_cut_or_changed_copy_does(path, passphrase):
    archive.write(path, RECORDS, passphrase)
    raw = path.read_bytes()

    assert (read(raw, passphrase), path.stat().st_mode & 0o777) == (RECORDS, 0o600)
    flipped = [raw[:at] + bytes([raw[at] ^ 1]) + raw[at + 1 :] for at in range(len(raw))]
    for bad in [*flipped, *(raw[:at] for at in range(len(raw))), raw + b"\n", raw * 2]:
        with pytest.raises(Refusal):
            Archive(io.BytesIO(bad))


def test_without_a_passphrase_the_body_is_plain_gzip(path):
    archive.write(path, RECORDS, None)
    assert gzip.decompress(path.read_bytes().split(b"\n", 2)[2][:-32]).startswith(b'{"keys":"very secret"}\n')


def test_a_mended_checksum_does_not_get_a_change_past_the_passphrase(path):
    archive.write(path, [[os.urandom(20_000).hex()] for _ in range(4)], "open sesame")
    raw = path.read_bytes()[:-32]

    for bad in (raw[:-1], raw[:40_000], raw[:50_000] + bytes([raw[50_000] ^ 1]) + raw[50_001:]):
        with pytest.raises(archive.Damaged):
            read(with_checksum(bad), "open sesame")
    with pytest.raises(Refusal, match="passphrase is wrong"):
        read(path.read_bytes(), "open barley")


def test_a_passphrase_may_be_spelt_with_combining_accents(path):
    archive.write(path, RECORDS, "caf\u00e9")
    assert read(path.read_bytes(), "cafe\u0301") == RECORDS


def test_a_later_format_asks_for_an_upgrade():
    with pytest.raises(Refusal, match="format 2, from a later release"):
        read(b"secondkey-backup 2\nwho knows")


def test_a_failed_backup_leaves_the_earlier_one_and_nothing_else(path):
    def failing():
        yield RECORDS[0]
        raise OSError("No space left on device")

    archive.write(path, RECORDS, None)
    with pytest.raises(OSError, match="No space"):
        archive.write(path, failing(), None)

    assert (read(path.read_bytes()), list(path.parent.iterdir())) == (RECORDS, [path])


def test_a_file_that_is_not_a_backup_is_never_overwritten(path):
    path.write_text("the keys, perhaps")
    with pytest.raises(Refusal, match="not a backup"):
        archive.write(path, RECORDS, None)
    assert path.read_text() == "the keys, perhaps"


def test_memory_stays_flat(path):
    tracemalloc.start()
    try:
        archive.write(path, ([os.urandom(10_000).hex()] for _ in range(800)), "open sesame")
        with path.open("rb") as file:
            count = sum(1 for _ in Archive(file).records("open sesame"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (count, peak < path.stat().st_size / 3) == (800, True)


@pytest.mark.parametrize("passphrase", [None, "open sesame"])
def test_another_instances_backup_is_left_alone(path, passphrase):
    archive.write(path, RECORDS, passphrase, instance="one")
    with pytest.raises(Refusal, match="left alone"):
        archive.write(path, [], passphrase, instance="another")
    assert read(path.read_bytes(), passphrase) == RECORDS


def test_a_backup_that_names_no_instance_is_known_by_its_keys(path):
    body = gzip.compress(b'{"keys": {"hashing": "00"}}\n')
    path.write_bytes(with_checksum(b'secondkey-backup 1\n{"salt":null}\n' + body))
    with pytest.raises(Refusal, match="left alone"):
        archive.write(path, RECORDS, None, instance=fingerprint("01"))
    archive.write(path, RECORDS, None, instance=fingerprint("00"))
    assert read(path.read_bytes()) == RECORDS
