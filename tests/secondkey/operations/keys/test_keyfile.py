import json
from dataclasses import asdict, replace

import pytest
from django.core.exceptions import ImproperlyConfigured

from secondkey import keyfile
from tests.support.waiting import at_once

pytestmark = pytest.mark.no_database


def test_processes_that_start_together_get_the_same_private_keys(tmp_path):
    path = tmp_path / "keys.json"
    first, *others = at_once(8, lambda _: keyfile.load_or_create(path))

    assert others == [first] * 7
    assert (path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o600, [path])
    assert first.hashing not in repr(first)


@pytest.mark.parametrize("change", [{"encryption": []}, {"hashing": "abc"}, {"signing": None}, {"more": 1}])
def test_a_damaged_file_is_refused_and_left_as_it_is(tmp_path, change):
    path = tmp_path / "keys.json"
    text = json.dumps(asdict(keyfile.load_or_create(path)) | change)
    path.write_text(text)

    with pytest.raises(ImproperlyConfigured, match="is damaged"):
        keyfile.load_or_create(path)
    assert path.read_text() == text


def test_rewriting_keeps_a_link_and_the_files_mode(tmp_path):
    real, link = tmp_path / "shared.json", tmp_path / "keys.json"
    keys = replace(keyfile.load_or_create(real), session=keyfile.new_key())
    real.chmod(0o640)
    link.symlink_to(real)

    keyfile.write(link, keys, replace=True)

    assert (link.is_symlink(), keyfile.load(real), real.stat().st_mode & 0o777) == (True, keys, 0o640)
