"""Refusing to use a database with keys that are not its own."""

from pathlib import Path

from django.conf import settings

from secondkey import keyfile
from secondkey.keyfile import Keys
from secondkey.models import KeyMark
from secondkey_common.errors import Refusal

# Another session key only signs people out. Any of these would leave rows that no other process can use.
MARKED = ("hashing", "encryption", "signing")


class WrongKeys(Refusal):
    """These keys are not this database's."""


def key_file() -> Path:
    return Path(settings.DATA_FOLDER, keyfile.NAME)


def mark(keys: Keys) -> None:
    prints = keys.fingerprints()
    marks = [KeyMark(each, purpose) for purpose in MARKED for each in prints[purpose]]
    KeyMark.objects.bulk_create(marks, ignore_conflicts=True)


def marked() -> dict[str, str]:
    """The purposes of the keys that the database needs, by their fingerprints."""
    return dict(KeyMark.objects.filter(purpose__in=MARKED).values_list("fingerprint", "purpose"))


def shut_out_plain_writers() -> None:
    """Release 0.1 would write plain text, and its rotation would lose the data keys.

    It does not notice later migrations, but it stops at a mark whose purpose it does not know, and names it.
    """
    KeyMark.objects.get_or_create(fingerprint="not for 0.1", purpose="needs later release")


def check(keys: Keys) -> None:
    """They must include every key that the database needs, and write with none that it does not know."""
    needed, prints = marked(), keys.fingerprints()
    if needed.get(prints["hashing"][0]) != "hashing":
        raise WrongKeys(
            f"The keys in {key_file()} are not the ones that this database was made with. "
            "Every process needs the same keys.json: put the original in its place, or point "
            "SECONDKEY_DATA at the folder that has it. Every backup holds a copy: see docs/guides/backups.md."
        )
    lacking = {purpose for each, purpose in needed.items() if each not in prints[purpose]}
    lacking |= {purpose for purpose in MARKED if prints[purpose][0] not in needed}
    if lacking:
        raise WrongKeys(
            f"{key_file()} and the database are not of the same date: the {' and '.join(sorted(lacking))} "
            "key was rotated in between. Put the keys.json that goes with this database in its place."
        )
